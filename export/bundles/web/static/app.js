// The page: it joins the camera, the scanner, the marks and the list.
import { Camera } from "./camera.js";
import { keepOffline, offerInstalling } from "./installing.js";
import { List } from "./list.js";
import { drawMarks } from "./marks.js";
import { Scanner } from "./scanner/index.js";
import { setWord, switchLanguage, translate } from "./words.js";

const find = (selector) => document.querySelector(selector);
const [video, canvas, status] = ["video", "canvas", "#status"].map(find);
let lasting = ["loading"]; // what the status says when there is no news

function tell(word, { isBrief } = {}) {
  setWord(status, ...(word ? [word] : lasting));
  if (isBrief) setTimeout(() => status.dataset.word === word && tell(), 1500);
}

function fail(error) {
  lasting = ["failed", `(${error.message})`];
  camera.stop();
}

async function watch(scanner) {
  lasting = [];
  if (status.dataset.word === "loading") tell();
  for await (const { inView, agreed } of scanner.watch(video)) {
    for (const result of agreed) list.add(result);
    if (video.videoWidth) drawMarks(canvas, [video.videoWidth, video.videoHeight], inView);
  }
}

async function readPhoto(file) {
  camera.stop();
  tell("reading");
  const photo = await createImageBitmap(file).catch(() => null);
  if (!photo) return tell("notPicture");
  const scanner = await opening;
  const results = (await scanner.read(photo)).map((x) => ({ ...x, isAgreed: scanner.isSure(x) }));
  tell(results.length ? "" : "nothing");
  for (const result of results) list.add(result, result.isAgreed);
  if (!camera.isOn) drawMarks(canvas, [photo.width, photo.height], results, photo);
  photo.close();
}

translate();
tell();
const list = new List(tell);
const camera = new Camera(video, (problem) => {
  setWord(find("#camera"), camera.isOn ? "stop" : "start");
  drawMarks(canvas, [1, 1], []);
  tell(problem);
});
const opening = Scanner.open();
opening.then(watch).catch(fail);
// Afterwards, so that the engine is not fetched twice at once.
opening.then(() => keepOffline(find("#offline")), fail);
offerInstalling(find("#install"));
setWord(find("#camera"), "start");
camera.start();

find("#camera").onclick = () => (camera.isOn ? camera.stop() : camera.start());
find("#choose").onclick = () => find("#photo").click();
find("#photo").onchange = ({ target }) => {
  if (target.files.length) readPhoto(target.files[0]).catch(fail);
  target.value = ""; // so that the same photo can be chosen again
};
find("#language").onclick = () => {
  switchLanguage();
  list.draw();
};
