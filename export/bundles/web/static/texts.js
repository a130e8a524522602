// A payload is a stranger's text. These keep it from acting as anything else.
const COLUMNS = ["time", "format", "text", "kind", "confidence", "payload"];

// Control characters, and those that reorder a line, could disguise a link.
export const printable = (text) =>
  text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (x) => `\\u${x.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

// A spreadsheet would run a cell that starts like a formula.
const inert = (text) => text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'");

// Pasting takes the quotes off a line, which could uncover a formula.
export const asLines = (entries) =>
  entries.map(({ text }) => inert(printable(text)).replace(/^"/, "'\"")).join("\n");

export function asCsv(entries) {
  const cell = (value) => `"${inert(String(value ?? "")).replaceAll('"', '""')}"`;
  const rows = entries.map((entry) => COLUMNS.map((name) => cell(entry[name])));
  return `\ufeff${[COLUMNS, ...rows].join("\r\n")}\r\n`; // the mark tells Excel that it is UTF-8
}
