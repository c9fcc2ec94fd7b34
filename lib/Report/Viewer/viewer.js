// Draws one report, or two side by side on one scale. Charts are canvases and the table makes only the rows in view,
// so the page's size does not grow with the number of buffers. A module's text only ever reaches `textContent`.
"use strict";

const reports = JSON.parse(document.getElementById("data").textContent);
const tooltip = document.getElementById("tooltip");
const ROW_HEIGHT = 22;
const MARGIN = { left: 68, right: 10, top: 10, bottom: 20 };
const FEWEST_STEPS_SHOWN = 4;

function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024; unit++) bytes /= 1024;
  return `${bytes >= 999.5 ? Math.round(bytes) : Number(bytes.toPrecision(3))} ${units[unit]}`;
}

function themeColour(name) {
  const probe = add(document.body, "span");
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

/** One colour for each source line, the same in both reports. */
const sourceColours = new Map();
function colourOf(source) {
  const goldenAngle = 222.5;
  if (!sourceColours.has(source))
    sourceColours.set(source, `hsl(${(212 + sourceColours.size * goldenAngle) % 360} ${source ? 58 : 0}% 64%)`);
  return sourceColours.get(source);
}

function showTooltip(event, lines) {
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren();
  for (const line of lines) if (line) add(tooltip, "div", "", line);
  const gap = 14;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + gap, innerWidth - tooltip.offsetWidth - 2 * gap))}px`;
  const fitsBelow = event.clientY + gap + tooltip.offsetHeight < innerHeight;
  tooltip.style.top = `${fitsBelow ? event.clientY + gap : event.clientY - gap - tooltip.offsetHeight}px`;
}

function describe(buffer) {
  return [
    `${buffer.label}, ${formatSize(buffer.size)}${buffer.change ? ` (${buffer.change})` : ""}`,
    [buffer.origin, buffer.place].filter(Boolean).join(" at "),
    buffer.reason,
    `${buffer.kind} ${buffer.name}, steps ${buffer.first + 1} to ${buffer.last + 1}` +
      (buffer.at_peak ? ", alive at the peak" : ""),
  ];
}

/** Adds what the views need to a report's buffers, and lists the rectangles that they take in the arena. */
function prepare(report) {
  const mostCopiesDrawn = 64;
  report.buffers.forEach((buffer, index) => {
    buffer.copies ??= 1;
    buffer.size = buffer.bytes * buffer.copies;
    buffer.label = buffer.copies > 1 ? `${buffer.copies} x ${buffer.shape}` : buffer.shape;
    buffer.place = buffer.source ? `${buffer.source.file}:${buffer.source.line}` : "";
    buffer.change = report.changes[index] ?? "";
  });
  report.temps = report.buffers.filter((buffer) => buffer.kind === "temp").sort((a, b) => b.size - a.size);
  report.boxes = report.temps.map((buffer) => ({ buffer, offset: buffer.offset }));
  for (const buffer of report.buffers.filter((each) => each.parent !== undefined)) {
    const frames = report.buffers[buffer.parent];
    frames.holdsFrames = true;
    if (buffer.kind !== "frame") continue;
    for (let worker = 0; worker < Math.min(buffer.copies, mostCopiesDrawn); worker++)
      report.boxes.push({ buffer, offset: frames.offset + (worker * frames.bytes) / buffer.copies + buffer.offset });
  }
  report.arrays = report.buffers.filter((buffer) => ["temp", "frame"].includes(buffer.kind) && !buffer.holdsFrames);
  report.arrays.sort((a, b) => b.size - a.size);
  const changes = new Map();
  for (const { first, last, size } of report.arrays) {
    changes.set(first, (changes.get(first) ?? 0) + size);
    changes.set(last + 1, (changes.get(last + 1) ?? 0) - size);
  }
  let live = 0;
  report.levels = [...changes].sort((a, b) => a[0] - b[0]).map(([step, change]) => ({ step, bytes: (live += change) }));
}

/** A canvas with steps across and bytes up. Charts that share a `view` zoom together. */
class Chart {
  constructor(parent, className, view, mostBytes) {
    this.canvas = add(parent, "canvas", className);
    this.context = this.canvas.getContext("2d");
    Object.assign(this, { view, mostBytes });
    this.canvas.addEventListener("pointerleave", (event) => showTooltip(event, null));
  }

  x(step) { return MARGIN.left + ((step - this.view.from) / (this.view.to - this.view.from)) * this.width; }
  y(bytes) { return MARGIN.top + (1 - bytes / this.mostBytes) * this.height; }
  stepAt(x) { return this.view.from + ((x - MARGIN.left) / this.width) * (this.view.to - this.view.from); }
  bytesAt(y) { return (1 - (y - MARGIN.top) / this.height) * this.mostBytes; }

  draw(peakStep, paint) {
    const { canvas, context } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    this.width = canvas.clientWidth - MARGIN.left - MARGIN.right;
    this.height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    this.drawAxes();
    context.beginPath();
    context.rect(MARGIN.left, 0, this.width, MARGIN.top + this.height + 1);
    context.clip();
    paint(context);
    context.strokeStyle = themeColour("bad");
    context.lineWidth = 1;
    context.setLineDash([4, 3]);
    context.beginPath();
    context.moveTo(this.x(peakStep + 0.5), 0);
    context.lineTo(this.x(peakStep + 0.5), this.y(0));
    context.stroke();
  }

  drawAxes() {
    const { context, view } = this;
    const [quiet, rule] = [themeColour("quiet"), themeColour("rule")];
    context.textAlign = "right";
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      const y = this.y(share * this.mostBytes);
      context.fillStyle = rule;
      context.fillRect(MARGIN.left, y, this.width, 1);
      context.fillStyle = quiet;
      context.fillText(formatSize(share * this.mostBytes), MARGIN.left - 6, y + 4);
    }
    context.fillText(`step ${Math.ceil(view.to)}`, MARGIN.left + this.width, this.y(0) + 15);
    context.textAlign = "left";
    context.fillText(`step ${Math.floor(view.from) + 1}`, MARGIN.left, this.y(0) + 15);
  }
}

function paintTimeline(context, chart, report) {
  // One bar for each column of pixels, as high as the most that is alive in it, so that no spike is lost.
  const columns = new Float64Array(Math.max(0, Math.ceil(chart.width)));
  report.levels.slice(0, -1).forEach(({ step, bytes }, index) => {
    const end = Math.min(columns.length, chart.x(report.levels[index + 1].step) - MARGIN.left);
    for (let column = Math.max(0, Math.floor(chart.x(step) - MARGIN.left)); column < end; column++)
      columns[column] = Math.max(columns[column], bytes);
  });
  context.fillStyle = themeColour("accent");
  columns.forEach((bytes, column) => {
    const height = bytes ? Math.max(1, chart.y(0) - chart.y(bytes)) : 0;
    context.fillRect(MARGIN.left + column, chart.y(0) - height, 1, height);
  });
}

function paintArena(context, chart, report, shown) {
  const [paper, rule, bad] = ["paper", "rule", "bad"].map(themeColour);
  for (const { buffer, offset } of report.boxes) {
    if (buffer.last + 1 < chart.view.from || buffer.first > chart.view.to) continue;
    const left = Math.max(chart.x(buffer.first), MARGIN.left - 2);
    const width = Math.max(1, chart.x(buffer.last + 1) - left);
    const height = Math.max(1, chart.y(0) - chart.y(buffer.bytes));
    const top = chart.y(offset) - height;
    context.fillStyle = shown.has(buffer) && !buffer.holdsFrames ? colourOf(buffer.place) : rule;
    context.fillRect(left, top, width, height);
    if (width < 4 || height < 4) continue;
    const grew = buffer.change === "new" || buffer.change === "grew";
    context.strokeStyle = grew ? bad : paper;
    context.lineWidth = grew ? 2 : 0.5;
    context.strokeRect(left, top, width, height);
    if (height < 14 || width < 50 || buffer.holdsFrames) continue;
    const label = [`${buffer.shape}  ${buffer.place}`, buffer.shape].find((text) => context.measureText(text).width < width - 8);
    context.fillStyle = "#10151d";
    context.fillText(label ?? "", left + 4, top + height / 2 + 4);
  }
}

/** The smallest buffer under the pointer, so that even a sliver can be picked. */
function bufferAt(chart, report, event) {
  const reach = 1.5;
  const [early, late] = [chart.stepAt(event.offsetX - reach), chart.stepAt(event.offsetX + reach)];
  const [low, high] = [chart.bytesAt(event.offsetY + reach), chart.bytesAt(event.offsetY - reach)];
  let found = null;
  for (const { buffer, offset } of report.boxes)
    if (buffer.first <= late && early <= buffer.last + 1 && offset <= high && low <= offset + buffer.bytes)
      if (!found || buffer.bytes < found.bytes) found = buffer;
  return found;
}

function allowZoom(chart, steps, redraw) {
  const { view, canvas } = chart;
  const show = (from, span) => {
    view.from = Math.max(0, Math.min(from, steps - span));
    view.to = view.from + span;
    redraw();
  };
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const [step, span] = [chart.stepAt(event.offsetX), view.to - view.from];
    const wanted = Math.min(steps, Math.max(FEWEST_STEPS_SHOWN, span * Math.exp(event.deltaY / 300)));
    show(step - ((step - view.from) * wanted) / span, wanted);
  }, { passive: false });
  canvas.addEventListener("pointermove", (event) => {
    const span = view.to - view.from;
    if (event.buttons) show(view.from - (event.movementX / chart.width) * span, span);
  });
  canvas.addEventListener("dblclick", () => show(0, steps));
}

/** Returns a function that redraws both charts with only `shown` in colour. */
function addCharts(parent, report, mostBytes) {
  const steps = Math.max(1, report.steps);
  const view = { from: 0, to: steps };
  add(add(parent, "h3", "", "Temporaries alive over time"), "span", "", `peak ${formatSize(report.live_bytes)}`);
  const timeline = new Chart(parent, "timeline", view, mostBytes);
  add(add(parent, "h3", "", "The arena: offset against time"), "span", "", "colour is source line; Ctrl+scroll zooms");
  const arena = new Chart(parent, "arena", view, mostBytes);

  let shown = new Set();
  let pending = false;
  const redraw = () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      timeline.draw(report.peak_step, (context) => paintTimeline(context, timeline, report));
      arena.draw(report.peak_step, (context) => paintArena(context, arena, report, shown));
      parent.dataset.steps = `${Math.floor(view.from)}-${Math.ceil(view.to)}`;
    });
  };
  timeline.canvas.addEventListener("pointermove", (event) => {
    const step = Math.floor(timeline.stepAt(event.offsetX));
    const alive = report.arrays.filter((buffer) => buffer.first <= step && step <= buffer.last);
    const bytes = alive.reduce((sum, buffer) => sum + buffer.size, 0);
    const largest = alive.slice(0, 5).map((buffer) => `${formatSize(buffer.size)} ${buffer.label} ${buffer.place}`);
    showTooltip(event, step >= 0 && step < steps ? [`step ${step + 1}: ${formatSize(bytes)}`, ...largest] : null);
  });
  arena.canvas.addEventListener("pointermove", (event) => {
    const buffer = bufferAt(arena, report, event);
    showTooltip(event, buffer && describe(buffer));
  });
  for (const chart of [timeline, arena]) allowZoom(chart, steps, redraw);
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  return (buffers) => {
    shown = new Set(buffers);
    redraw();
  };
}

const COLUMNS = [
  { title: "size", key: (buffer) => buffer.size, text: (buffer) => formatSize(buffer.size), className: "number" },
  { title: "shape", key: (buffer) => buffer.label },
  { title: "kind", key: (buffer) => buffer.change || buffer.kind },
  { title: "made by", key: (buffer) => buffer.origin },
  { title: "source", key: (buffer) => buffer.place },
  { title: "steps", key: (buffer) => buffer.first, text: (buffer) => `${buffer.first + 1}-${buffer.last + 1}` },
  { title: "why it is stored", key: (buffer) => buffer.reason },
];
const collator = new Intl.Collator("en", { numeric: true });

function addTable(parent, report, onFilter) {
  const sorted = report.buffers.filter((buffer) => !buffer.holdsFrames);
  const filter = add(parent, "input");
  filter.type = "search";
  filter.placeholder = filter.ariaLabel = `Filter ${sorted.length} buffers by shape, source, kind or reason`;
  const titles = add(parent, "div", "row titles");
  const viewport = add(parent, "div", "rows");
  const sheet = add(viewport, "div");
  let listed = [];

  const drawRows = () => {
    sheet.style.height = `${listed.length * ROW_HEIGHT}px`;
    const first = Math.floor(viewport.scrollTop / ROW_HEIGHT);
    const count = Math.ceil(viewport.clientHeight / ROW_HEIGHT) + 1;
    sheet.replaceChildren();
    listed.slice(first, first + count).forEach((buffer, index) => {
      const tone = { new: "bad", grew: "bad", gone: "good", shrank: "good" }[buffer.change] ?? "";
      const row = add(sheet, "div", `row ${buffer.at_peak ? "peak" : ""} ${tone}`);
      row.style.top = `${(first + index) * ROW_HEIGHT}px`;
      for (const column of COLUMNS) add(row, "span", column.className, (column.text ?? column.key)(buffer));
      row.addEventListener("pointermove", (event) => showTooltip(event, describe(buffer)));
    });
  };
  const applyFilter = () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (buffer, word) => (buffer.searched ??= describe(buffer).join(" ").toLowerCase()).includes(word);
    listed = sorted.filter((buffer) => words.every((word) => matches(buffer, word)));
    viewport.scrollTop = 0;
    drawRows();
  };
  for (const { title, key, className } of COLUMNS) {
    const button = add(titles, "button", className, title);
    button.addEventListener("click", () => {
      const descending = button.ariaSort ? button.ariaSort === "ascending" : className === "number";
      for (const other of titles.children) other.ariaSort = null;
      button.ariaSort = descending ? "descending" : "ascending";
      // Keys repeat a great deal and collation is slow, so only the distinct ones are compared.
      const keys = [...new Set(sorted.map(key))].sort((a, b) => (typeof a === "number" ? a - b : collator.compare(a, b)));
      const rank = new Map(keys.map((value, index) => [value, descending ? -index : index]));
      for (const buffer of sorted) buffer.rank = rank.get(key(buffer));
      sorted.sort((a, b) => a.rank - b.rank);
      applyFilter();
    });
  }
  filter.addEventListener("input", () => {
    applyFilter();
    onFilter(listed);
  });
  viewport.addEventListener("scroll", drawRows);
  viewport.addEventListener("pointerleave", (event) => showTooltip(event, null));
  titles.firstChild.click();
  onFilter(listed);
}

const mostBytes = Math.max(1, ...reports.map((report) => report.temp_bytes));
reports.forEach((report, index) => {
  prepare(report);
  const run = add(document.getElementById("runs"), "div", "run");
  if (reports.length > 1)
    add(run, "h2", "", `${index ? "New" : "Old"}: ${report.provenance}, ${formatSize(report.total_bytes)} in total`);
  addTable(run, report, report.temps.length ? addCharts(run, report, mostBytes) : () => {});
});
