// Reed-Solomon correction in GF(256), as docs/picture-code-format.md defines it.
// A polynomial is an array with its lowest power first.
const POWERS = [1];
while (POWERS.length < 255) {
  const doubled = POWERS.at(-1) << 1;
  POWERS.push(doubled > 255 ? doubled ^ 0x11d : doubled);
}
const LOGS = [];
for (const [log, power] of POWERS.entries()) LOGS[power] = log;

const times = (a, b) => a && b && POWERS[(LOGS[a] + LOGS[b]) % 255];
const inverse = (a) => POWERS[(255 - LOGS[a]) % 255];
const valueAt = (terms, x) => terms.reduceRight((sum, term) => times(sum, x) ^ term, 0);
const scaled = (terms, factor) => terms.map((term) => times(term, factor));
const sum = (a, b) => Array.from({ length: Math.max(a.length, b.length) }, (_, i) => a[i] ^ b[i]);
const productTerm = (a, b, power) =>
  a.reduce((total, term, i) => total ^ times(term, b[power - i] ?? 0), 0);

// Berlekamp and Massey's search, started from the erasures.
function locatorFor(syndromes, erased) {
  let locator = erased.reduce((terms, i) => sum(terms, [0, ...scaled(terms, POWERS[i])]), [1]);
  let [earlier, degree] = [locator, erased.length];
  for (let step = erased.length; step < syndromes.length; step++) {
    const miss = productTerm(locator, syndromes, step);
    earlier = [0, ...earlier];
    const next = sum(locator, scaled(earlier, miss));
    if (miss && 2 * degree <= step + erased.length) {
      earlier = scaled(locator, inverse(miss));
      degree = step + 1 + erased.length - degree;
    }
    locator = next;
  }
  return locator;
}

// The block, mended. With too many faults it is still wrong, which only its checksum shows.
export function corrected(block, parity, erased = []) {
  const terms = [...block].reverse();
  const syndromes = POWERS.slice(0, parity).map((x) => valueAt(terms, x));
  const erasedPowers = erased.map((place) => terms.length - 1 - place);
  const locator = locatorFor(syndromes, erasedPowers);
  const evaluator = syndromes.map((_, power) => productTerm(locator, syndromes, power));
  const oddTerms = locator.map((term, power) => (power % 2 ? term : 0));
  const mended = terms.map((term, power) => {
    const root = inverse(POWERS[power]);
    const slope = valueAt(locator, root) ? 0 : valueAt(oddTerms, root);
    return slope ? term ^ times(valueAt(evaluator, root), inverse(slope)) : term;
  });
  return Uint8Array.from(mended.reverse());
}
