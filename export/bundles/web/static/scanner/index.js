// The scanner that an app imports. It needs only the files in this folder. See docs/web.md.
import { Agreement } from "./agreement.js";

export { keyOf } from "./agreement.js";
export const READERS = ["plates", "pictures", "barcodes"];
const TURN = 4; // while one reader finds something, another gets one frame in this many

export class Scanner {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  #waiting = new Set();
  #failure;
  #rules;

  static async open() {
    const scanner = new Scanner();
    scanner.#worker.onerror = ({ message }) => scanner.close(message ?? "the worker did not load");
    scanner.#rules = (await scanner.#ask({})).votes;
    return scanner;
  }

  // Whether a result can be trusted. A code always can.
  isSure = ({ confidence = 1 }) => confidence >= this.#rules.sure;

  // Everything in a Blob, an image, a canvas, an ImageData or a video's present frame.
  async read(source, names = READERS) {
    if (!names.length || names.some((name) => !READERS.includes(name))) {
      throw new RangeError(`name one or more of these readers: ${READERS.join(", ")}`);
    }
    // A video's frame is handed over as it is, so that the worker converts its colours.
    const isFrame = source instanceof HTMLVideoElement && globalThis.VideoFrame;
    const bitmap = isFrame ? new globalThis.VideoFrame(source) : await createImageBitmap(source);
    return this.#ask({ bitmap, names }, [bitmap]);
  }

  // For each frame that there is time for: what is in view, and what the frames now agree on.
  async *watch(video, names = READERS) {
    const agreement = new Agreement(this.#rules);
    let [results, turn] = [[], 0];
    for (let frame = 0; ; frame++) {
      do await this.#nextFrame(video);
      while (video.readyState < video.HAVE_CURRENT_DATA); // its camera was stopped meanwhile
      const busy = names.filter((name) => results.some(({ reader }) => reader === name));
      const idle = names.filter((name) => !busy.includes(name));
      const hasTurn = idle.length && (!busy.length || frame % TURN === 0);
      results = await this.read(video, hasTurn ? [...busy, idle[turn++ % idle.length]] : busy);
      const agreed = agreement.add(results, performance.now() / 1000);
      yield { agreed, inView: results.map((x) => ({ ...x, isAgreed: agreement.isAgreed(x) })) };
    }
  }

  close(reason = "the scanner is closed") {
    this.#worker.terminate();
    this.#failure = new Error(reason);
    for (const reject of this.#waiting) reject(this.#failure);
  }

  #nextFrame(video) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#waiting.add(reject);
      video.requestVideoFrameCallback(() => resolve(this.#waiting.delete(reject)));
    });
  }

  #ask(request, transfers = []) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const { port1, port2 } = new MessageChannel();
      this.#waiting.add(reject);
      port1.onmessage = ({ data }) => {
        port1.close();
        this.#waiting.delete(reject);
        "error" in data ? reject(new Error(data.error)) : resolve(data.value);
      };
      this.#worker.postMessage(request, [port2, ...transfers]);
    });
  }
}
