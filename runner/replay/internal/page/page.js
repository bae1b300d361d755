"use strict";

function show(row, log) {
  document.querySelectorAll(".open").forEach((element) => element.classList.remove("open"));
  const panel = document.getElementById(row.dataset.panel);
  row.classList.add("open");
  panel.classList.add("open");
  panel.querySelectorAll(".tail").forEach((tail) => { tail.scrollTop = tail.scrollHeight; });
  const target = log && document.getElementById(log);
  const aside = panel.parentElement;
  aside.scrollTop = 0;
  if (target) {
    target.classList.add("open");
    aside.scrollTop = target.offsetTop + target.offsetHeight - aside.clientHeight;
  }
}

const rows = [...document.querySelectorAll(".row")];
rows.forEach((row, i) => {
  row.addEventListener("click", (event) => show(row, event.target.dataset.log));
  row.addEventListener("keydown", (event) => {
    const next = rows[i + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (next) {
      event.preventDefault();
      next.focus();
      show(next);
    }
  });
});
document.body.classList.add("scripted");
show(document.querySelector(".row.first") || rows[0]);
document.querySelectorAll(".summary .tail").forEach((tail) => { tail.scrollTop = tail.scrollHeight; });
