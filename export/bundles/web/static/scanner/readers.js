// Each reader is a function from an ImageData to its results. They run in the worker.
import { readCells } from "./message.js";
import { undeclaredText } from "./texts.js";

const beside = (name) => new URL(name, import.meta.url).href;

async function fetched(name) {
  const response = await fetch(beside(name));
  if (!response.ok) throw new Error(`${name}: HTTP ${response.status}`);
  return response;
}

const bytesOf = async (name) => new Uint8Array(await (await fetched(name)).arrayBuffer());

function withoutAlpha({ data }) {
  const rgb = new Uint8Array((data.length / 4) * 3);
  for (let from = 0, to = 0; from < data.length; from += 4, to += 3) {
    rgb[to] = data[from];
    rgb[to + 1] = data[from + 1];
    rgb[to + 2] = data[from + 2];
  }
  return rgb;
}

// Runs a single file, and gives its outputs as one object for each row.
async function singleFile(ort, name) {
  const session = await ort.InferenceSession.create(await bytesOf(name), { logSeverityLevel: 3 });
  return async (picture) => {
    const shape = [picture.height, picture.width, 3];
    const outputs = await session.run({
      image: new ort.Tensor("uint8", withoutAlpha(picture), shape),
    });
    const [count] = outputs.corners.dims;
    return Array.from({ length: count }, (_, row) => {
      const parts = Object.entries(outputs).map(([key, { data, size }]) => [
        key,
        [...data.subarray((row * size) / count, ((row + 1) * size) / count)],
      ]);
      const { corners, ...rest } = Object.fromEntries(parts);
      return { ...rest, corners: [0, 2, 4, 6].map((x) => corners.slice(x, x + 2)) };
    });
  };
}

const asText = (points) => String.fromCodePoint(...points.filter(Boolean));

const asPlate = ({ text, kind, confidence, corners }) => ({
  format: "plate",
  text: asText(text),
  kind: asText(kind),
  confidence: confidence[0],
  corners,
});

// The intersection over the union of two quads' bounding boxes.
function overlap(...quads) {
  let [shared, first, second] = [1, 1, 1];
  for (const axis of [0, 1]) {
    const sides = quads.map((quad) => quad.map((point) => point[axis]));
    const [lows, highs] = [Math.min, Math.max].map((end) => sides.map((x) => end(...x)));
    shared *= Math.max(0, Math.min(...highs) - Math.max(...lows));
    first *= highs[0] - lows[0];
    second *= highs[1] - lows[1];
  }
  return shared / (first + second - shared);
}

function pictureCodes(readings, { densities, sameCode }) {
  const codes = [];
  for (const { corners, count, cells } of readings) {
    const isRead = codes.some((code) => overlap(code.corners, corners) > sameCode);
    const payload = !isRead && readCells(cells, densities[count[0]]);
    if (!payload) continue;
    const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(payload);
    codes.push({ format: "picture", text, payload, corners });
  }
  return codes;
}

function asBarcode({ format, text: guess, bytes, position, hasECI }, { texts }) {
  const isOpen = !hasECI && /QR|Matrix|Aztec|PDF417|Maxi/.test(format);
  const text = isOpen ? undeclaredText(bytes, guess, texts) : guess;
  const { topLeft, topRight, bottomRight, bottomLeft } = position;
  const corners = [topLeft, topRight, bottomRight, bottomLeft].map(({ x, y }) => [x, y]);
  return { format: format.toLowerCase(), text, payload: bytes, corners };
}

export async function openReaders() {
  const [ort, zxing, ortEngine, zxingEngine, settings] = await Promise.all([
    import(beside("onnxruntime/index.js")),
    import(beside("zxing/reader/index.js")),
    bytesOf("onnxruntime/engine.wasm"),
    bytesOf("zxing/engine.wasm"),
    fetched("settings.json").then((response) => response.json()),
  ]);
  Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: ortEngine });
  // Left to itself, zxing-wasm would fetch its engine from a CDN.
  const overrides = { wasmBinary: zxingEngine, locateFile: () => beside("zxing/engine.wasm") };
  await zxing.prepareZXingModule({ overrides, fireImmediately: true });
  const [plates, codes] = [
    await singleFile(ort, "plates.onnx"),
    await singleFile(ort, "codes.onnx"),
  ];
  // ITF has no check, and any few stripes spell a short one.
  const isCredible = ({ format, text }) => format !== "itf" || text.length >= settings.shortestItf;
  const readers = {
    plates: async (picture) => (await plates(picture)).map(asPlate),
    pictures: async (picture) => pictureCodes(await codes(picture), settings),
    barcodes: async (picture) =>
      (await zxing.readBarcodes(picture)).map((x) => asBarcode(x, settings)).filter(isCredible),
  };
  return { readers, settings };
}
