// Agreeing across frames, so that one frame's misread is never reported.
const CODE_READS = 2; // a code has a check of its own
const MOST_SLIPS = 2; // characters by which a misread differs from its plate

export const keyOf = ({ format, text, payload }) => `${format} ${payload ?? text}`;

// Whether one text could be a misread of the other: their edit distance is small.
function areAlike(first, second) {
  let row = Array.from({ length: second.length + 1 }, (_, place) => place);
  for (const symbol of first) {
    const above = row;
    row = [above[0] + 1];
    for (let i = 0; i < second.length; i++) {
      row.push(Math.min(row[i] + 1, above[i + 1] + 1, above[i] + (symbol !== second[i])));
    }
  }
  return row.at(-1) <= MOST_SLIPS;
}

const weightOf = (plates) => plates.reduce((sum, plate) => sum + plate.confidence, 0);

export class Agreement {
  #rules;
  #frames = [];
  #reported = new Map(); // each result, with when it was last seen

  constructor(rules) {
    this.#rules = rules;
  }

  isAgreed = (result) => this.#reported.has(keyOf(result));

  // Takes one frame's results, and gives those that it settles.
  add(results, seconds) {
    const isRecent = ({ seen }) => seconds - seen <= this.#rules.gapSeconds;
    this.#frames = [...this.#frames.filter(isRecent), { results, seen: seconds }];
    this.#reported = new Map([...this.#reported].filter(([, last]) => isRecent(last)));
    return results.filter((result) => {
      const isNew = !this.isAgreed(result);
      if (isNew && !this.#isBorneOut(result, results)) return false;
      this.#reported.set(keyOf(result), { result, seen: seconds });
      return isNew;
    });
  }

  #isBorneOut(result, inView) {
    const { reads, sure, majority, recent } = this.#rules;
    const frames = this.#frames.map(({ results }) => results);
    if (result.format !== "plate") {
      const key = keyOf(result);
      return frames.filter((all) => all.some((x) => keyOf(x) === key)).length >= CODE_READS;
    }
    const isOwn = ({ text }) => text === result.text;
    // A text that is in view beside this one belongs to another car.
    const isRival = ({ format, text }) =>
      format === "plate" && !inView.some((x) => x.text === text) && areAlike(text, result.text);
    const votes = frames.flatMap((all) => all.find(isOwn) ?? all.filter(isRival)).slice(-recent);
    const own = votes.filter(isOwn);
    // Something that covers a part of a plate can make every frame give the same shorter text.
    const isPart = [...this.#reported.values()].some(
      ({ result: other }) => isRival(other) && other.text.includes(result.text),
    );
    return (
      own.filter(({ confidence }) => confidence >= sure).length >= reads &&
      weightOf(own) >= majority * weightOf(votes) &&
      !isPart
    );
  }
}
