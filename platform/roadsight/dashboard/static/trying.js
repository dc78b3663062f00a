// A version's boxes on an image. The server sends even weak ones, so that the slider needs no new request.

import { complain, post } from "./page.js";

const [card, drop, input, version, score, threshold, found, picture] =
  ["trying", "drop", "image", "version", "score", "threshold", "found", "picture"].map((id) => document.getElementById(id));
let file, answer, latest = 0;

function shape(kind, attributes, text = "") {
  const element = document.createElementNS(picture.namespaceURI, kind);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function draw() {
  threshold.value = score.valueAsNumber.toFixed(2);
  if (!answer) return;
  const colours = new Map(answer.colours);
  const kept = answer.detections.filter((item) => item.score >= score.valueAsNumber);
  const boxes = kept.map(({ label, score, box: [x1, y1, x2, y2] }) => {
    const box = shape("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, stroke: colours.get(label) });
    box.append(shape("title", {}, `${label} ${score.toFixed(2)}`));
    return box;
  });
  picture.replaceChildren(picture.firstChild, ...boxes);
  const counts = [...Map.groupBy(kept, (item) => item.label)].map(([label, items]) => {
    const tag = Object.assign(document.createElement("span"), { className: "tag", textContent: `${label} ${items.length}` });
    tag.style.borderLeft = `4px solid ${colours.get(label)}`;
    return tag;
  });
  found.replaceChildren(...(counts.length ? counts : ["Nothing found at this score"]));
}

async function detect(chosen = file) {
  if (!chosen) return;
  const turn = ++latest;
  drop.ariaBusy = "true";
  try {
    const fresh = await (await post(`${card.dataset.detect}?version=${version.value}`, chosen)).json();
    if (turn !== latest) return;
    if (!answer) score.value = fresh.threshold;
    [file, answer] = [chosen, fresh];
    const { width, height } = answer;
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    picture.replaceChildren(shape("image", { href: answer.picture, width, height, preserveAspectRatio: "none" }));
    draw();
  } catch (error) {
    complain(error);
  } finally {
    if (turn === latest) drop.ariaBusy = "false";
  }
}

input.addEventListener("change", () => detect(input.files[0]));
version.addEventListener("change", () => detect());
score.addEventListener("input", draw);
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  detect(event.dataTransfer.files[0]);
});
