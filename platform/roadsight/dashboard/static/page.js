// Keeps a page up to date by fetching it again, and sends its forms without leaving it on a refusal.

const BUSY_MS = 2000, IDLE_MS = 10000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const served = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));

export async function post(url, body) {
  const response = await fetch(url, { method: "POST", body });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(refusal.detail);
}

export function complain(error) {
  const toast = document.getElementById("toast");
  toast.textContent = error.message;
  toast.showPopover();
}

function draw(chart) {
  const figure = JSON.parse(chart.dataset.figure);
  chart.classList.toggle("blank", !figure.data.length);
  figure.layout.font.family = getComputedStyle(chart).fontFamily;
  figure.layout.uirevision = "kept"; // a zoom outlasts new data
  if (figure.data.length) Plotly.react(chart, figure);
}

function allowComparing() {
  const button = document.querySelector("#compare button");
  if (button) button.disabled = !document.querySelector("[name=run]:checked");
}

function adopt(page) {
  const ticked = all("[name=run]:checked").map((box) => box.value);
  for (const part of all("[data-live]", page)) {
    if (!served.has(part.id) || served.get(part.id) === part.innerHTML) continue;
    served.set(part.id, part.innerHTML);
    document.getElementById(part.id).replaceChildren(...part.childNodes);
  }
  for (const box of all("[name=run][type=checkbox]")) box.checked = ticked.includes(box.value);
  allowComparing();
  for (const { id, dataset } of all(".chart", page)) {
    const chart = document.getElementById(id);
    if (!chart) return location.reload(); // a sweep that has just begun gains a chart
    if (chart.dataset.figure === dataset.figure) continue;
    chart.dataset.figure = dataset.figure;
    draw(chart);
  }
}

async function refresh() {
  try {
    if (document.hidden) return;
    const response = await fetch(location.href);
    if (response.ok) adopt(new DOMParser().parseFromString(await response.text(), "text/html"));
    document.getElementById("offline").hidden = response.status < 500;
  } catch {
    document.getElementById("offline").hidden = false;
  }
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, document.querySelector("#active .count") ? BUSY_MS : IDLE_MS);
}

document.addEventListener("submit", async (event) => {
  const form = event.target, button = event.submitter;
  if (form.method !== "post") return;
  event.preventDefault();
  const fields = new URLSearchParams(new FormData(form, button));
  button.disabled = true;
  try {
    location.assign((await post(form.action, fields)).url);
  } catch (error) {
    complain(error);
    button.disabled = false;
  }
});
document.addEventListener("change", ({ target }) => {
  if ("submits" in target.dataset) target.form.requestSubmit();
  allowComparing();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("DOMContentLoaded", () => all(".chart").forEach(draw));
allowComparing();
setTimeout(keepRefreshing, BUSY_MS);
