// Drawing outlines over the camera's picture, or over a photo.
import { printable } from "./texts.js";

const LONGEST_CAPTION = 28;
const [AGREED, PENDING] = ["#3ddc84", "#ffc933"];

export function drawMarks(canvas, [width, height], results, photo) {
  const { clientWidth, clientHeight } = canvas;
  const unit = devicePixelRatio;
  const scale = unit * Math.min(clientWidth / width, clientHeight / height);
  const size = [width, height].map((side) => Math.ceil(side * scale));
  if (`${size}` !== `${[canvas.width, canvas.height]}`) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d");
  pen.clearRect(0, 0, ...size);
  if (photo) pen.drawImage(photo, 0, 0, canvas.width, canvas.height);
  Object.assign(pen, { font: `bold ${15 * unit}px system-ui`, lineWidth: 3 * unit });
  for (const { corners, text, isAgreed } of results) {
    const [xs, ys] = [0, 1].map((axis) => corners.map((point) => point[axis] * scale));
    pen.strokeStyle = pen.fillStyle = isAgreed ? AGREED : PENDING;
    pen.beginPath();
    for (const [place, x] of xs.entries()) pen.lineTo(x, ys[place]);
    pen.closePath();
    pen.stroke();
    if (!isAgreed) continue;
    const caption = printable(
      text.length > LONGEST_CAPTION ? `${text.slice(0, LONGEST_CAPTION)}…` : text,
    );
    const [wide, tall] = [pen.measureText(caption).width + 8 * unit, 22 * unit];
    const left = Math.max(0, Math.min(...xs, canvas.width - wide));
    const top = Math.max(0, Math.min(...ys) - tall - 3 * unit);
    pen.fillRect(left, top, wide, tall);
    pen.fillStyle = "black";
    pen.fillText(caption, left + 4 * unit, top + 16 * unit);
  }
}
