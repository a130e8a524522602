// A payload is a stranger's text. These keep it from acting as anything else.
const COLUMNS = ["time", "format", "text", "kind", "confidence", "payload"];

// Control characters, and those that hide or reorder a line, could disguise a link.
export const printable = (text) =>
  text.replace(
    /[\p{Cc}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu,
    (x) => `\\u${x.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

// A spreadsheet would run a cell that starts like a formula. One that splits lines at semicolons
// passes over our quotes, so for it a cell also starts after a semicolon or a line's end.
const inert = (text) => text.replace(/^(?=[\t\r])|(?<=^|[;\r\n])(?=["\s]*[=+\-@])/g, "'");

// Pasting takes the quotes off a line, which could uncover a formula.
const asLine = (text) => inert(printable(text)).replace(/^"/, "'\"");

export const asLines = (entries, unsure) =>
  entries.map(({ text, isSure }) => asLine(text) + (isSure ? "" : `\t${unsure}`)).join("\n");

export function asCsv(entries) {
  const cell = (value) => `"${inert(String(value ?? "")).replaceAll('"', '""')}"`;
  const rows = entries.map((entry) => COLUMNS.map((name) => cell(entry[name])));
  return `\ufeff${[COLUMNS, ...rows].join("\r\n")}\r\n`; // the mark tells Excel that it is UTF-8
}
