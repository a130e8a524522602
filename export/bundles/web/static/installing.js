// Keeping the site for use offline, and offering it as an app.
import { setWord } from "./words.js";

export function offerInstalling(button) {
  addEventListener("beforeinstallprompt", (offer) => {
    offer.preventDefault();
    button.hidden = false;
    button.onclick = () => {
      button.hidden = true;
      offer.prompt();
    };
  });
}

// A browser refuses this to a site whose certificate it does not trust.
export async function keepOffline(note) {
  try {
    const workers = navigator.serviceWorker;
    // A newer version of the site has arrived.
    if (workers.controller) workers.oncontrollerchange = () => location.reload();
    await workers.register("offline.js");
    await workers.ready;
    setWord(note, "offline");
  } catch {
    setWord(note, "onlineOnly");
  }
}
