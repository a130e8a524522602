// The text of a barcode that does not name its encoding. zxing guesses among UTF-8, Latin-1 and
// Shift JIS, but many Chinese systems print GB2312 or GBK. This follows edge/codes/texts.py.
const SCRIPTS = ["Latin", "Greek", "Cyrillic", "Armenian", "Hebrew", "Arabic", "Syriac", "Thaana"];

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, x) => first + x);
const decoded = (bytes, encoding) => new TextDecoder(encoding).decode(Uint8Array.from(bytes));
const scriptOf = (mark) => SCRIPTS.find((x) => new RegExp(`\\p{Script=${x}}`, "u").test(mark));

// GB2312's signs and first level.
const COMMON = decoded(
  [...range(0xa1, 0xa3), ...range(0xb0, 0xd7)].flatMap((row) =>
    range(0xa1, 0xfe).flatMap((cell) => [row, cell]),
  ),
  "gb18030",
);

function strictly(payload, encoding) {
  const text = decoded(payload, encoding);
  return text.includes("\ufffd") ? null : text;
}

// zxing's `guess` stands unless the payload is Chinese.
export function undeclaredText(payload, guess, { patterns, codePages, longestAccident }) {
  const all = (name, text) => text.match(new RegExp(patterns[name], "gu")) ?? [];
  const has = (name, text) => all(name, text).length > 0;
  const shareAPage = (...marks) =>
    codePages
      .map((page) => decoded(range(0x80, 0xff), `windows-${page}`))
      .some((page) => marks.every((mark) => page.includes(mark)));

  function isJumble(text) {
    const marks = all("notAscii", text);
    if (marks.length === 1) return !(shareAPage(...marks) || has("besideSmallLetter", text));
    const isOdd = (pair) => /\p{Lowercase}\p{Uppercase}/u.test(pair) || has("archaic", pair);
    const clash = (a, b) => text.includes(a + b) && (scriptOf(a) !== scriptOf(b) || isOdd(a + b));
    const clashes = (mark, x) => x && clash(marks[x - 1], mark) && !shareAPage(marks[x - 1], mark);
    return marks.length <= longestAccident && marks.some(clashes);
  }

  const [chinese, unicode] = [strictly(payload, "gb18030"), strictly(payload, "utf-8")];
  const marks = all("notAscii", chinese ?? "");
  const common = marks.filter((mark) => COMMON.includes(mark)).length;
  const isAllCommon = common === marks.length;
  if (!common || 2 * common < marks.length) return guess;
  if (unicode) return isAllCommon && (has("plate", chinese) || isJumble(unicode)) ? chinese : guess;
  const isSpelt = all("joinedKana", guess).length > isAllCommon && !has("strayKana", guess);
  if (guess === strictly(payload, "shift_jis") && (isSpelt || !has("kana", guess))) return guess;
  return all("accentsInWord", guess).length === marks.length ? guess : chinese;
}
