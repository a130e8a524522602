// Drawing outlines over the camera's picture, or over a photo.
import { printable } from "./texts.js";

const LONGEST_SIDE = 1280;
const LONGEST_CAPTION = 28;
const [AGREED, PENDING] = ["#3ddc84", "#ffc933"];

export function drawMarks(canvas, [width, height], results, photo) {
  const scale = LONGEST_SIDE / Math.max(width, height);
  [canvas.width, canvas.height] = [width, height].map((side) => Math.ceil(side * scale));
  const pen = canvas.getContext("2d");
  // The canvas's pixels in one of the page's.
  const unit = Math.max(canvas.width / canvas.clientWidth, canvas.height / canvas.clientHeight);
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
