// The page's words, in English and Chinese.
import { recall, remember } from "./storage.js";

const WORDS = {
  otherLanguage: ["中文", "English"],
  install: ["Install", "安装"],
  start: ["Start camera", "打开相机"],
  stop: ["Stop camera", "关闭相机"],
  choose: ["Choose a photo", "从相册选择"],
  copy: ["Copy", "复制"],
  copyAll: ["Copy all", "全部复制"],
  save: ["Save CSV", "保存 CSV"],
  clear: ["Clear", "清空"],
  undo: ["Undo", "撤销"],
  empty: [
    "Point the camera at a licence plate, a picture code, a QR code or a barcode.",
    "请将相机对准车牌、图片码、二维码或条形码。",
  ],
  private: ["Pictures stay on this device.", "图片不会离开本设备。"],
  offline: ["Works offline.", "可离线使用。"],
  onlineOnly: ["This copy needs the network.", "当前无法离线使用。"],
  loading: ["Loading the scanner…", "正在加载扫描器…"],
  reading: ["Reading the photo…", "正在识别照片…"],
  nothing: ["Nothing was found in this photo.", "这张照片中没有找到车牌或码。"],
  copied: ["Copied.", "已复制。"],
  notCopied: [
    "The browser refused to copy. Save the list instead.",
    "浏览器不允许复制，请改为保存列表。",
  ],
  notKept: [
    "This browser cannot keep the list. Save it before you leave.",
    "浏览器无法保留列表，请在离开前保存。",
  ],
  notPicture: [
    "This browser cannot open that file as a picture. Try a JPEG or a PNG.",
    "浏览器无法打开这张图片，请改用 JPEG 或 PNG。",
  ],
  failed: [
    "The scanner failed. Check the network or update the browser, and reload.",
    "扫描器出错。请检查网络或更新浏览器，然后刷新页面。",
  ],
  refused: [
    "The camera was refused. Tap the icon beside the address, open this site's settings, allow the camera, and start it again. Inside another app, open this page in your browser. You can also choose a photo.",
    "相机权限被拒绝。请点按地址栏旁的图标，在网站设置中允许使用相机，然后重新打开相机。如果在微信等应用内，请改用浏览器打开。也可以从相册选择照片。",
  ],
  noCamera: ["No camera was found. You can choose a photo.", "没有找到相机。可以从相册选择照片。"],
  busyCamera: [
    "The camera is not available. Close other apps that use it, and start it again.",
    "相机暂时不可用。请关闭其他正在使用相机的应用，然后重试。",
  ],
  insecure: [
    "A browser gives the camera only to an https:// address. You can choose a photo.",
    "浏览器只允许 https:// 地址使用相机。可以从相册选择照片。",
  ],
  unsure: ["unsure", "不确定"],
  plate: ["Plate", "车牌"],
  picture: ["Picture code", "图片码"],
  qrcode: ["QR code", "二维码"],
};
let isChinese = (recall("language") ?? navigator.language).startsWith("zh");

export const say = (word) => WORDS[word]?.[Number(isChinese)];

// Gives an element a word, which then follows the language. With none, it is emptied.
export function setWord(element, word = "", detail = "") {
  Object.assign(element.dataset, { word, detail });
  element.textContent = [say(word), detail].filter(Boolean).join(" ");
}

export function translate(root = document) {
  document.documentElement.lang = isChinese ? "zh-CN" : "en";
  for (const element of root.querySelectorAll("[data-word]")) {
    setWord(element, element.dataset.word, element.dataset.detail);
  }
}

export function switchLanguage() {
  isChinese = !isChinese;
  remember("language", isChinese ? "zh" : "en");
  translate();
}
