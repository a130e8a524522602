// What each tab shows. Each view returns how many rows it fetched, for the pager.
import { $, api, button, element, fields, fill, tell, when } from "./page.js";
import { say } from "./words.js";

export const PAGE_ROWS = 30;

const query = (values) => new URLSearchParams(values);
const row = (...parts) => element("li", {}, ...parts);
const summary = (title, ...details) =>
  element("div", { className: "grow" }, title, element("small", {}, details.filter(Boolean).join(" · ")));

export function faultName(part) {
  const [kind, ...rest] = part.split(":");
  return [say(kind), ...rest].join(" ");
}

function rows(list, data, draw) {
  fill(list, data.length ? data : [null], (item) => (item ? draw(item) : row(say("nothing"))));
  return data.length;
}

function allowButtons(plate) {
  const allow = (path) => async () => {
    const confirmed = prompt(say("confirm_plate"), plate);
    if (confirmed === null) return;
    await api("POST", path, { plate: confirmed });
    tell(say("done"), true);
  };
  return [button("allow_today", allow("passes")), button("allow_always", allow("lists"), "quiet admin")];
}

function eventRow(event, status) {
  const picture = `api/events/${event.id}/snapshot`;
  const correct = async () => {
    const plate = prompt(say("confirm_plate"), event.plate);
    if (plate !== null) await api("PATCH", `events/${event.id}`, { plate });
  };
  const title = element("span", {}, element("b", {}, `${event.plate} `), element("span", { className: event.decision }, say(event.decision)));
  return row(
    event.snapshot && element("a", { href: picture, target: "_blank" }, element("img", { src: picture, alt: event.plate, loading: "lazy" })),
    summary(
      title,
      when(event.time),
      status.lanes.find((lane) => lane.id === event.lane)?.name ?? event.lane,
      say(event.reason),
      event.actor,
      event.plate !== event.read_as && `${say("read_as")} ${event.read_as || "—"}`,
    ),
    button("correct", correct),
    ...(event.decision === "refused" ? allowButtons(event.plate) : []),
  );
}

function laneCard(lane) {
  const open = async () => {
    await api("POST", `lanes/${lane.id}/open`);
    tell(say("opened"), true);
  };
  return element(
    "div",
    { className: "card", id: `lane-${lane.id}` },
    element("div", { className: "row" }, element("h2", { className: "grow" }, lane.name), element("b", { className: "good" }), lane.canOpen && button("open", open, "")),
    element("img", { alt: lane.name }),
    element("div"),
  );
}

function waitingRow(waiting) {
  const title = element("b", { className: "bad" }, `${say("waiting")}: ${waiting.plate}`);
  return element("div", { className: "row waiting" }, summary(title, say(waiting.reason)), ...allowButtons(waiting.plate));
}

async function live(status) {
  fill($("lanes"), status.lanes.map(({ id, name, relay }) => ({ id, name, canOpen: Boolean(relay) })), laneCard);
  for (const lane of status.lanes) {
    const [heading, picture, alert] = $(`lane-${lane.id}`).children;
    heading.querySelector("b").textContent = lane.relay?.active ? say("opening") : "";
    picture.classList.toggle("dead", `camera:${lane.id}` in status.faults);
    if (picture.complete && lane.frames) picture.src = `api/lanes/${lane.id}/picture?frame=${lane.frames}`;
    fill(alert, lane.waiting ? [lane.waiting] : [], waitingRow);
  }
  rows($("recent"), await api("GET", "events?limit=5"), (event) => eventRow(event, status));
}

async function events(status, page) {
  const found = await api("GET", `events?${query({ ...fields($("event-search")), ...page })}`);
  return rows($("event-rows"), found, (event) => eventRow(event, status));
}

async function stays(status, page) {
  return rows($("stay-rows"), await api("GET", `stays?${query(page)}`), (stay) => {
    const minutes = stay.left && Math.round((Date.parse(stay.left) - Date.parse(stay.entered)) / 60000);
    const span = `${when(stay.entered)} → ${stay.left ? when(stay.left) : say("still_inside")}`;
    return row(summary(element("b", {}, stay.plate), span, stay.left && `${minutes} ${say("minutes")}`));
  });
}

function entryRow({ id, ...entry }) {
  const edit = () => {
    for (const [name, value] of Object.entries({ ...entry, key: id })) $("entry").elements[name].value = value;
    $("entry").scrollIntoView();
  };
  const remove = () => confirm(`${say("remove")} ${entry.plate}?`) && api("DELETE", `lists/${id}`);
  const title = element("span", {}, element("b", {}, `${entry.plate} `), element("span", { className: entry.list }, say(entry.list)));
  const dates = (entry.start || entry.end) && `${when(entry.start)} → ${when(entry.end)}`;
  return row(summary(title, entry.owner, dates, entry.hours, entry.note), button("edit", edit, "quiet admin"), button("remove", remove, "quiet admin"));
}

async function lists(status, page) {
  $("save").textContent = say($("entry").elements.key.value ? "save" : "add");
  const found = await api("GET", `lists?${query({ ...fields($("list-search")), ...page })}`);
  return rows($("entry-rows"), found.entries, entryRow);
}

async function health(status, page) {
  const faults = Object.entries(status.faults).map(([part, cause]) => [faultName(part), cause, "bad", part === "clock"]);
  const lines = [
    ...(faults.length ? faults : [[say("all_well"), "", "good"]]),
    [say("gate_time"), when(status.time).slice(0, 16)],
    ...status.lanes.map((lane) => [lane.name, `${lane.source} · ${say("lag")} ${Math.ceil(lane.lag_ms / 50) * 50} ms`]),
  ];
  fill($("health-rows"), lines, ([title, detail, className = "", isClock]) =>
    row(summary(element("b", { className }, title), detail), isClock && button("confirm_clock", () => api("POST", "clock/confirm"), "admin")),
  );
  if (status.user.role !== "admin") return undefined;
  return rows($("action-rows"), await api("GET", `actions?${query(page)}`), (done) =>
    row(summary(`${done.actor}: ${say(done.action)}`, when(done.time), done.detail)),
  );
}

export const VIEWS = { live, events, stays, lists, health };
