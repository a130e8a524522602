// Reads plates with the single file, and nothing of bitlens.
//
//   npm install onnxruntime-node sharp
//   node single_plates.mjs plates.onnx car.jpg
import ort from "onnxruntime-node";
import sharp from "sharp";

const [file, ...pictures] = process.argv.slice(2);
const session = await ort.InferenceSession.create(file, { intraOpNumThreads: 1 });

function rowAsText({ data, dims }, row) {
  const points = data.slice(row * dims[1], (row + 1) * dims[1]);
  return String.fromCodePoint(...points.filter(Boolean));
}

for (const picture of pictures) {
  const upright = sharp(picture).autoOrient().removeAlpha().toColourspace("srgb");
  const { data, info } = await upright.raw().toBuffer({ resolveWithObject: true });
  const image = new ort.Tensor("uint8", data, [info.height, info.width, 3]);
  const { text, confidence, kind } = await session.run({ image });
  const plates = Array.from(confidence.data, (chance, row) => ({
    text: rowAsText(text, row),
    confidence: chance,
    kind: rowAsText(kind, row),
  }));
  console.log(JSON.stringify({ picture, plates }));
}
