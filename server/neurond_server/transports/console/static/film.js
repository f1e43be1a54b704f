// <plane-film> plays a two-input network's decision regions, frame by frame, as they arrive.

import { $ } from "./dom.js";
import * as server from "./server.js";

const FRAME_MILLISECONDS = 70;
const PIXELS = 720;
const REGION_PIXELS = 320;
const HUES = 9;

const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

class PlaneFilm extends HTMLElement {
  frames = [];

  connectedCallback() {
    this.slider = $("input", this);
    this.button = $("button", this);
    this.canvas = Object.assign($("canvas", this), { width: PIXELS, height: PIXELS });
    this.isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.followsEnd = !this.isPlaying;
    this.slider.oninput = () => {
      this.isPlaying = this.followsEnd = false;
      this.show(this.slider.valueAsNumber);
    };
    this.button.onclick = () => {
      const isReplay = this.isAtEnd;
      this.isPlaying = isReplay || !this.isPlaying;
      this.followsEnd = false;
      this.show(isReplay ? 0 : this.slider.valueAsNumber);
    };
    this.timer = setInterval(() => this.step(), FRAME_MILLISECONDS);
  }

  disconnectedCallback() {
    clearInterval(this.timer);
  }

  get isAtEnd() {
    return this.slider.valueAsNumber >= this.frames.length - 1;
  }

  step() {
    if (this.frames.length < Number(this.dataset.frames)) this.fetching ??= this.fetchFrames();
    if (this.isAtEnd) return;
    if (this.isPlaying) this.show(this.slider.valueAsNumber + 1);
    else if (this.followsEnd) this.show(this.frames.length - 1);
  }

  async fetchFrames() {
    try {
      const path = `jobs/${this.dataset.job}/frames?after=${this.frames.length}`;
      this.frames.push(...JSON.parse(await server.page(path)).frames);
      this.slider.max = this.frames.length - 1;
      this.show(this.slider.valueAsNumber);
    } catch {
      // The page's own refresh reports an outage. This tries again.
    }
    setTimeout(() => (this.fetching = null), 500);
  }

  show(index) {
    const frame = this.frames[index];
    if (!frame) return;
    const moment = `${frame.attempt > 1 ? `attempt ${frame.attempt}, ` : ""}epoch ${frame.epoch.toLocaleString("en")}`;
    this.slider.value = index;
    this.slider.ariaValueText = $(".player span", this).textContent = moment;
    this.button.textContent = this.isAtEnd ? "Replay" : this.isPlaying ? "Pause" : "Play";
    const context = this.canvas.getContext("2d");
    context.reset();
    context.setTransform(PIXELS, 0, 0, -PIXELS, 0, PIXELS); // the unit square, with the second input upwards
    this.paintRegions(context, frame);
    this.paintLines(context, frame);
  }

  /** Each pixel takes the class that leads most around it, which places borders between the grid's points. */
  paintRegions(context, { side, classes, strengths }) {
    const [picked, leads] = [new Int8Array(bytes(classes).buffer), bytes(strengths)];
    const hues = Array.from({ length: HUES }, (_, index) => this.colour(context, `--hue${index}`));
    const isRegression = this.dataset.classes === "0";
    const image = new ImageData(REGION_PIXELS, REGION_PIXELS);
    const [offsets, votes, scale] = [[0, 1, side, side + 1], [0, 0, 0, 0], (side - 1) / REGION_PIXELS];
    for (let pixel = 0; pixel < REGION_PIXELS ** 2; pixel++) {
      const x = ((pixel % REGION_PIXELS) + 0.5) * scale;
      const y = (Math.floor(pixel / REGION_PIXELS) + 0.5) * scale;
      const cell = Math.floor(y) * side + Math.floor(x);
      for (let corner = 0; corner < 4; corner++) {
        const nearness = (corner & 1 ? x % 1 : 1 - (x % 1)) * (corner & 2 ? y % 1 : 1 - (y % 1));
        votes[corner] = nearness * (leads[cell + offsets[corner]] + 1);
      }
      let winner = -1;
      let lead = -Infinity;
      for (const offset of offsets) {
        const index = picked[cell + offset];
        let own = 0;
        for (let corner = 0; corner < 4; corner++) {
          own += picked[cell + offsets[corner]] === index ? votes[corner] : -votes[corner];
        }
        if (own > lead) [winner, lead] = [index, own];
      }
      image.data.set(hues[Math.max(winner, 0) % HUES], 4 * pixel);
      image.data[4 * pixel + 3] = isRegression ? 20 + 0.85 * lead : winner < 0 ? 0 : 40 + 0.14 * lead;
    }
    const painted = new OffscreenCanvas(REGION_PIXELS, REGION_PIXELS);
    painted.getContext("2d").putImageData(image, 0, 0);
    context.drawImage(painted, 0, 0, 1, 1);
  }

  paintLines(context, { neurons, corners: [low, high] }) {
    context.strokeStyle = `rgb(${this.colour(context, "--ink")}, 0.3)`;
    context.lineWidth = 0.003;
    for (const [first, second, bias] of neurons) {
      const [a, b] = [first * (high[0] - low[0]), second * (high[1] - low[1])];
      const length = Math.hypot(a, b);
      const distance = -(first * low[0] + second * low[1] + bias) / length; // of the line, from the origin
      if (!(Math.abs(distance) < 2)) continue;
      const [x, y] = [a / length, b / length];
      context.moveTo(distance * x - 2 * y, distance * y + 2 * x);
      context.lineTo(distance * x + 2 * y, distance * y - 2 * x);
    }
    context.stroke();
  }

  /** One of the style sheet's colours, as red, green and blue. */
  colour(context, name) {
    context.fillStyle = getComputedStyle(this).getPropertyValue(name); // which reads back as #rrggbb
    return context.fillStyle.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  }
}

customElements.define("plane-film", PlaneFilm);
