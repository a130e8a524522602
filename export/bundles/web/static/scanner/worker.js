// Reads pictures away from the page's thread. Each request brings a port for its answer.
import { openReaders } from "./readers.js";

const opening = openReaders();
const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const MOST_PIXELS = 4096 * 4096; // of a canvas on an iPhone
let queue = Promise.resolve();

async function answer({ bitmap, names }) {
  const { readers, settings } = await opening;
  if (!bitmap) return settings;
  const size = [bitmap.displayWidth ?? bitmap.width, bitmap.displayHeight ?? bitmap.height];
  const scale = Math.min(1, Math.sqrt(MOST_PIXELS / (size[0] * size[1])));
  const [width, height] = size.map((x) => Math.floor(x * scale) || 1);
  const { canvas } = context;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.fillStyle = "white"; // what is transparent counts as paper
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  const [picture, results] = [context.getImageData(0, 0, width, height), []];
  for (const reader of names) {
    for (const result of await readers[reader](picture)) {
      const corners = result.corners.map((point) => point.map((x) => x / scale));
      results.push({ ...result, corners, reader });
    }
  }
  return results;
}

self.onmessage = ({ data, ports: [port] }) => {
  queue = queue
    .then(() => answer(data))
    .then(
      (value) => port.postMessage({ value }),
      (error) => port.postMessage({ error: String(error?.message ?? error) }),
    );
};
