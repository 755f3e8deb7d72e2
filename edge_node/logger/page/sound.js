// Browsers allow sound and vibration only after a touch, so the first touch turns them on.

const toggle = document.querySelector("#sound");
let audio;

function turn(on) {
  audio ??= new AudioContext();
  audio.resume();
  toggle.ariaPressed = on;
  toggle.textContent = on ? "Sound on" : "Sound off";
}

addEventListener("click", (event) => {
  if (event.target === toggle) turn(toggle.ariaPressed !== "true");
  else if (!audio) turn(true);
});

function play(notes, seconds) {
  if (audio) navigator.vibrate?.(notes.map(() => seconds * 1000));
  if (toggle.ariaPressed !== "true") return;
  const tone = new OscillatorNode(audio, { type: "square" });
  notes.forEach((hertz, at) => tone.frequency.setValueAtTime(hertz, audio.currentTime + at * seconds));
  tone.connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + notes.length * seconds);
}

export const chime = () => play([880, 1320, 1760], 0.1);
export const siren = () => play([1200, 700, 1200, 700, 1200], 0.18);
