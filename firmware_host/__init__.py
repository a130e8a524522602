"""The parking barrier service: lanes, access rules, relays, records, web page and MQTT."""
