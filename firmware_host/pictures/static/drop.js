const byId = (id) => document.getElementById(id);
const LONGEST_SIDE = 1600;
let picture = null;
let newest = 0;

async function ask(path, body) {
  const headers = { authorization: `Bearer ${byId("token").value}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  if (response.status === 401) byId("login").hidden = false;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function describe({ text, label, kind, format, confidence, page }) {
  const item = document.createElement("li");
  item.textContent = [page && `page ${page}`, text, label, kind, format, confidence?.toFixed(2)]
    .filter(Boolean)
    .join(" · ");
  return item;
}

function draw(bitmap, results) {
  const canvas = byId("picture");
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  Object.assign(canvas, { width: bitmap.width * scale, height: bitmap.height * scale });
  canvas.hidden = false;
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.drawImage(bitmap, 0, 0);
  Object.assign(pen, { strokeStyle: "#46e646", lineWidth: Math.max(2, bitmap.width / 250) });
  for (const { corners = [], page } of results) {
    if (page > 1) continue; // a browser shows only the first
    pen.beginPath();
    for (const [x, y] of corners) pen.lineTo(x, y);
    pen.closePath();
    pen.stroke();
  }
}

async function read() {
  const turn = ++newest;
  const [menu, file] = [byId("pipeline"), picture];
  byId("results").replaceChildren();
  byId("picture").hidden = true;
  byId("status").textContent = file ? "Reading…" : "";
  try {
    if (!menu.value) {
      const names = Object.keys((await ask("v1")).pipelines);
      menu.replaceChildren(...names.map((name) => new Option(name)));
    }
    if (!file) return;
    const task = menu.value;
    const results = (await ask(`v1/${task}`, file))[task];
    // The service reads some formats that a browser cannot show.
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (turn !== newest) return;
    byId("status").textContent = results.length ? "" : `No ${task} found.`;
    byId("results").replaceChildren(...results.map(describe));
    if (bitmap) draw(bitmap, results);
  } catch (error) {
    if (turn === newest) byId("status").textContent = error.message;
  }
}

function take(files) {
  if (!files.length) return;
  picture = files[0];
  read();
}

byId("file").addEventListener("change", (event) => take(event.target.files));
byId("pipeline").addEventListener("change", read);
byId("token").addEventListener("change", read);
document.addEventListener("paste", (event) => take(event.clipboardData.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
});
read();
