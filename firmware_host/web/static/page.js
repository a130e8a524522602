// Building elements and calling the API. Text only ever enters the page as text nodes.
import { say } from "./words.js";

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function api(method, path, body) {
  const headers = { "X-Requested-With": "page" };
  if (body && !(body instanceof File)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const signal = AbortSignal.timeout(body instanceof File ? 120000 : 5000);
  const response = await fetch(`api/${path}`, { method, headers, body, signal });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response.status, answer?.detail ?? response.statusText);
  return answer;
}

let messageTimer;

export function tell(text, isGood) {
  Object.assign($("message"), { textContent: text, hidden: false, className: isGood ? "done" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), isGood ? 2500 : 15000);
}

// Wraps what a person asked for: shows why it failed, or has the page redrawn.
export const action = (work) => async (event) => {
  event?.preventDefault();
  try {
    await work(event);
    document.dispatchEvent(new Event("changed"));
  } catch (error) {
    const known = { 401: "wrong_login", 429: "too_many" }[error.status] ?? (error.status ? "" : "offline");
    tell(known ? say(known) : `${say("not_done")}: ${error.message}`);
  }
};

export const button = (word, work, className = "quiet") =>
  element("button", { type: "button", className, onclick: action(work) }, say(word));

// The server gives the site's own time, which the phone's time zone must not shift.
export const when = (iso) => iso.slice(0, 19).replace("T", " ");

export const fields = (form) => Object.fromEntries(new FormData(form));

// Redraws only on a change, so that a button does not vanish from under a finger.
export function fill(list, data, draw) {
  const signature = JSON.stringify([say("live"), data]);
  if (list.signature === signature) return;
  list.signature = signature;
  list.replaceChildren(...data.map(draw));
}
