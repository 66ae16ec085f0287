// A viewer on which a stroke is drawn. Its corners are reported as x, y in the scan's own pixels.
// The markup comes from the viewer's template, which escapes all text.
const SVG = "http://www.w3.org/2000/svg";
const CLICK_PX = 5; // A hand that moves less than this on the screen has clicked.

export default function ({ data, parentElement, setTriggerValue }) {
  const holder = parentElement.querySelector(".drawing");
  if (holder.shown !== data.html) replace(holder, data.html);
  const stage = holder.querySelector(".stage");
  const svg = stage.querySelector("svg");
  const { width, height } = svg.viewBox.baseVal;

  const pixel = (event) => {
    const area = stage.getBoundingClientRect();
    const within = (share) => Math.min(Math.max(share, 0), 1);
    return [
      within((event.clientX - area.left) / area.width) * width,
      within((event.clientY - area.top) / area.height) * height,
    ];
  };
  const shape = (corners) => {
    const [[x0, y0], [x1, y1]] = [corners[0], corners.at(-1)];
    return data.trace ? corners : [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  };
  const end = () => {
    stage.stroke?.draft.remove();
    stage.stroke = null;
  };

  // The stroke is kept on the element, since a rerun in mid-drag calls this function again.
  stage.onpointerdown = (event) => {
    if (event.button) return;
    const draft = svg.appendChild(document.createElementNS(SVG, "polygon"));
    draft.classList.add("draft");
    stage.stroke = { draft, start: event, corners: [pixel(event)], dragged: false };
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    const { stroke } = stage;
    if (!stroke) return;
    const { clientX, clientY } = stroke.start;
    stroke.dragged ||= Math.hypot(event.clientX - clientX, event.clientY - clientY) > CLICK_PX;
    stroke.corners.push(pixel(event));
    stroke.draft.setAttribute("points", shape(stroke.corners).join(" "));
  };
  stage.onpointerup = () => {
    const { stroke } = stage;
    end();
    if (stroke) setTriggerValue("stroke", stroke.dragged ? shape(stroke.corners) : [stroke.corners[0]]);
  };
  stage.onpointercancel = end;
}

// A new outline leaves the zoom and the switches as the reader set them.
function replace(holder, html) {
  holder.switches ??= new Map();
  const name = (input) => input.parentElement.textContent;
  for (const input of holder.querySelectorAll("input")) holder.switches.set(name(input), input.checked);
  const { scrollLeft = 0, scrollTop = 0 } = holder.querySelector(".window") ?? {};
  holder.innerHTML = holder.shown = html;
  for (const input of holder.querySelectorAll("input")) {
    input.checked = holder.switches.get(name(input)) ?? input.checked;
  }
  const window = holder.querySelector(".window");
  for (const snap of window.getAnimations()) snap.finish();
  window.scrollTo(scrollLeft, scrollTop);
}
