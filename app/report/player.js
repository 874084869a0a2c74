"use strict";
const player = document.getElementById("player");
const video = player.querySelector("video");
const missing = document.getElementById("missing");
const untried = new Map(); // For each video, the addresses that may still hold it.
let scene = null;

function load() {
  const [source] = untried.get(scene.video);
  video.hidden = source === undefined;
  missing.hidden = !video.hidden;
  if (source === undefined) video.pause();
  else if (video.getAttribute("src") !== source) video.src = source;
  else if (video.readyState > 0) start();
}

function start() {
  video.currentTime = scene.start;
  video.play().catch(() => {}); // A browser may refuse; the controls remain.
}

function stopAtEnd() {
  if (video.paused) return;
  if (video.currentTime < scene.end) return requestAnimationFrame(stopAtEnd);
  video.pause();
  scene.end = Infinity; // Pressing play again goes on into the next scene.
}

video.addEventListener("loadedmetadata", () => player.hidden || start());
video.addEventListener("playing", stopAtEnd);
video.addEventListener("error", () => {
  untried.get(scene.video).shift();
  load();
});

document.addEventListener("click", (event) => {
  const clicked = event.target.closest("[data-play]");
  if (!clicked) return;
  const part = clicked.closest(".part").dataset;
  const [start, end, number] = clicked.dataset.play.split(" ").map(Number);
  // A millisecond more, since rounding could otherwise show the last frame of the scene before.
  scene = { video: part.video, start: start + 0.001, end };
  if (!untried.has(part.video)) untried.set(part.video, part.sources.split(" ").filter(Boolean));
  document.getElementById("playing").textContent = `${part.video}, scene ${number}`;
  player.hidden = false;
  load();
});

missing.querySelector("input").addEventListener("change", (event) => {
  untried.set(scene.video, [...event.target.files].map((file) => URL.createObjectURL(file)));
  event.target.value = "";
  load();
});

document.getElementById("close").addEventListener("click", () => {
  video.pause();
  player.hidden = true;
});
