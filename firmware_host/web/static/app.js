// Logging in, tabs, forms, and keeping the page up to date.
import { $, action, api, fields, tell } from "./page.js";
import { PAGE_ROWS, VIEWS, faultName } from "./views.js";
import { say, switchLanguage, translatePage } from "./words.js";

const POLL_MS = 400;
let tab = "live";
let offset = 0;
let alerted = new Set();
let audio;
let wasWatching = false;

function show(user) {
  document.body.classList.toggle("logged-in", Boolean(user));
  document.body.classList.toggle("is-admin", user?.role === "admin");
  $("login").hidden = Boolean(user);
  for (const name in VIEWS) $(name).hidden = !user || name !== tab;
  for (const link of document.querySelectorAll("[data-tab]")) link.setAttribute("aria-current", link.dataset.tab === tab);
}

function beep() {
  navigator.vibrate?.(300);
  if (!audio) return;
  const tone = new OscillatorNode(audio, { frequency: 880 });
  tone.connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.3);
}

function raiseAlarms(lines) {
  Object.assign($("alarm"), { hidden: !lines.length, textContent: lines.join(" · ") });
  document.title = `${lines.length ? "(!) " : ""}${$("site").textContent}`;
}

function showStatus(status) {
  const waiting = status.lanes.filter((lane) => lane.waiting);
  $("site").textContent = status.site;
  $("occupancy").textContent = `${say("inside")}: ${status.occupancy ?? "?"}`;
  raiseAlarms([
    ...waiting.map((lane) => `${lane.name}: ${say("waiting")} ${lane.waiting.plate}`),
    ...Object.keys(status.faults).map((part) => `${say("fault")}: ${faultName(part)}`),
  ]);
  if (waiting.some((lane) => !alerted.has(lane.waiting.visit))) beep();
  alerted = new Set(waiting.map((lane) => lane.waiting.visit));
}

async function refresh(includeSearches) {
  let status;
  try {
    status = await api("GET", "status");
  } catch (error) {
    // A guard who is not looking must hear that the page has stopped watching.
    if (wasWatching) beep();
    if (error.status !== 401) {
      wasWatching = false;
      return raiseAlarms([say("offline")]);
    }
    if (document.body.classList.contains("logged-in")) {
      beep();
      tell(say("logged_out"));
      raiseAlarms([say("logged_out")]);
    }
    wasWatching = false;
    $("pager").hidden = true;
    return show(null);
  }
  wasWatching = true;
  show(status.user);
  showStatus(status);
  if (!includeSearches && tab !== "live" && tab !== "health") return;
  try {
    const count = await VIEWS[tab](status, { limit: PAGE_ROWS, offset });
    $("pager").hidden = !offset && count !== PAGE_ROWS;
    $("newer").disabled = !offset;
    $("older").disabled = count !== PAGE_ROWS;
  } catch (error) {
    if (includeSearches) tell(`${say("not_done")}: ${error.message}`);
  }
}

function translate() {
  translatePage();
  $("language").textContent = say("other_language");
}

$("login").onsubmit = action(async ({ target }) => {
  await api("POST", "login", fields(target));
  target.reset();
  $("message").hidden = true;
});
$("logout").onclick = action(async () => {
  await api("POST", "logout");
  location.reload();
});
$("language").onclick = action(() => {
  switchLanguage();
  translate();
});
$("occupancy").onclick = action(async () => {
  const cars = prompt(say("ask_occupancy"));
  if (cars) await api("PUT", "occupancy", { cars });
});
for (const link of document.querySelectorAll("[data-tab]")) {
  link.onclick = action(() => ([tab, offset] = [link.dataset.tab, 0]));
}
$("newer").onclick = action(() => (offset -= PAGE_ROWS));
$("older").onclick = action(() => (offset += PAGE_ROWS));
$("event-search").onsubmit = $("list-search").onsubmit = action(() => (offset = 0));
$("entry").onreset = ({ target }) => {
  target.elements.key.value = "";
  $("save").textContent = say("add");
};
$("entry").onsubmit = action(async ({ target }) => {
  const { key, ...entry } = fields(target);
  await (key ? api("PUT", `lists/${key}`, entry) : api("POST", "lists", entry));
  target.reset();
});
$("import").onsubmit = action(async ({ target }) => {
  const { file, list } = fields(target);
  const { imported } = await api("POST", `lists/import?list=${list}`, file);
  tell(`${say("imported")}: ${imported}`, true);
  target.reset();
});
// Browsers allow sound only after a person has touched the page.
document.addEventListener("click", () => (audio ??= new AudioContext()));
document.addEventListener("changed", () => refresh(true));

translate();
await refresh(true);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if ($("login").hidden) await refresh(false);
}
