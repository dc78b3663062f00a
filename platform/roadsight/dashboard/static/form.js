// The form for a new job: the server checks the data and the settings as they are typed.

import { complain, post } from "./page.js";

const PAUSE_MS = 250;
const form = document.getElementById("new"), rows = document.getElementById("rows");

// Shows the server's answer to the form's fields. An answer that a later one has overtaken is dropped.
function asker(url, place) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    place.ariaBusy = "true";
    try {
      const answer = await (await post(url, new URLSearchParams(new FormData(form)))).text();
      if (turn === latest) place.innerHTML = answer;
    } catch (error) {
      complain(error);
    }
    if (turn === latest) place.ariaBusy = "false";
  };
}

const preview = asker(`${form.action}/preview`, document.getElementById("preview"));
const checkData = asker("/new/data", document.getElementById("checked"));

let pause;
form.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(preview, PAUSE_MS);
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
  event.preventDefault(); // hours of training start with the button alone
  event.target.blur();
});
form.elements.data.addEventListener("change", checkData);
rows.addEventListener("click", ({ target }) => {
  if (!target.matches(".remove")) return;
  target.parentElement.remove();
  preview();
});
document.getElementById("add").addEventListener("click", () => {
  rows.append(document.getElementById("blank").content.cloneNode(true));
  rows.lastElementChild.firstElementChild.focus();
});
preview();
checkData();
