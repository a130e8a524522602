// The list of what has been scanned. It holds each thing once, and outlasts a reload.
import { keyOf } from "./scanner/index.js";
import { recall, remember } from "./storage.js";
import { asCsv, asLines, printable } from "./texts.js";
import { say, translate } from "./words.js";

const find = (id) => document.getElementById(id);
const hex = (bytes) => [...bytes].map((x) => x.toString(16).padStart(2, "0")).join("");

export class List {
  #entries = recall("list") ?? [];
  #cleared = [];
  #tell;

  // `tell` shows a word to the user.
  constructor(tell) {
    this.#tell = tell;
    find("copy").onclick = () => this.#copy(asLines(this.#entries, say("unsure")));
    find("save").onclick = () => this.#save();
    find("clear").onclick = () => this.#keep([], this.#entries);
    find("undo").onclick = () => this.#undo();
    addEventListener("storage", () => {
      this.#entries = recall("list") ?? []; // another tab has changed it
      this.draw();
    });
    this.draw();
  }

  add({ format, text, kind, confidence, payload }, isSure = true) {
    const entry = { time: new Date().toISOString(), format, text, kind, isSure };
    Object.assign(entry, { confidence: confidence?.toFixed(3), payload: payload && hex(payload) });
    const known = this.#entries.find((other) => keyOf(other) === keyOf(entry));
    if (known && (known.isSure || !isSure)) return;
    this.#keep([...this.#entries.filter((other) => other !== known), entry], this.#cleared);
    if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(40);
  }

  draw() {
    const isEmpty = !this.#entries.length;
    find("list").replaceChildren(...this.#entries.map((entry) => this.#row(entry)).reverse());
    find("empty").hidden = !isEmpty;
    for (const id of ["copy", "save", "clear"]) find(id).disabled = isEmpty;
    find("undo").hidden = !this.#cleared.length;
    find("clear").hidden = isEmpty && !find("undo").hidden;
  }

  #row({ time, format, text, isSure }) {
    const row = find("row").content.cloneNode(true);
    const clock = new Date(time).toLocaleString(document.documentElement.lang, {
      dateStyle: "medium",
      timeStyle: "short",
    });
    const notes = [say(format) ?? format.toUpperCase(), !isSure && say("unsure"), clock];
    row.querySelector("bdi").textContent = text.split(/\r?\n/).map(printable).join("\n");
    row.querySelector("small").textContent = notes.filter(Boolean).join(" · ");
    row.querySelector("button").onclick = () => this.#copy(text);
    translate(row);
    return row;
  }

  // What has been scanned since the list was cleared stays too.
  #undo() {
    const isGone = (old) => !this.#entries.some((entry) => keyOf(entry) === keyOf(old));
    this.#keep([...this.#cleared.filter(isGone), ...this.#entries]);
  }

  #keep(entries, cleared = []) {
    [this.#entries, this.#cleared] = [entries, cleared];
    if (!remember("list", entries)) this.#tell("notKept");
    this.draw();
  }

  async #copy(text) {
    try {
      await navigator.clipboard.writeText(text);
      this.#tell("copied", { isBrief: true });
    } catch {
      this.#tell("notCopied");
    }
  }

  #save() {
    const href = URL.createObjectURL(new Blob([asCsv(this.#entries)], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "scans.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
