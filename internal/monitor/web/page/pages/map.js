import { api, card, colour, drawn, filters, h, href, L, note, num, present } from "../kit.js";
import { hoursField, legend, selectionFields, states } from "../words.js";

/** @param {Query} query */
export const controls = async (query) => filters("map", query, hoursField(2, 1, 6, 24), await selectionFields());

/** @param {Query} query */
export async function render(query) {
  const map = await api("map", { from: "2h", ...query });
  return card(
    [L(`${num(map.stations.length)} stations`, `${num(map.stations.length)} 站`), legend()],
    map.stations.length > 0 && drawn("map", (...place) => draw(map, ...place)),
    map.unlocated > 0 &&
      note(
        L(
          `${num(map.unlocated)} stations have no coordinates in the station list.`,
          `${num(map.unlocated)} 站在台站表中没有经纬度。`,
        ),
      ),
  );
}

/** @param {number[]} values */
const range = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

/**
 * There are no borders: the stations draw the land.
 * @param {Api.StationMap} map
 * @param {HTMLElement} element
 * @param {number} width
 * @param {number} height
 * @returns {undefined}
 */
function draw({ stations, lat, lon, states: letters }, element, width, height) {
  const canvas = h("canvas", { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = present(canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const [[south, north], [west, east]] = [range(lat), range(lon)];
  const squeeze = Math.cos(((south + north) / 360) * Math.PI);
  const scale = Math.min(
    (width - 80) / Math.max((east - west) * squeeze, 0.5),
    (height - 60) / Math.max(north - south, 0.5),
  );
  /** @param {number} degrees */
  const x = (degrees) => width / 2 + (degrees - (west + east) / 2) * squeeze * scale;
  /** @param {number} degrees */
  const y = (degrees) => height / 2 - (degrees - (south + north) / 2) * scale;

  const step = [0.25, 0.5, 1, 2, 5, 10].find((degrees) => degrees * scale > 90) ?? 30;
  /**
   * @param {number} left
   * @param {number} top
   * @param {number} across
   * @param {number} down
   * @param {string} label
   * @param {[x: number, y: number]} at
   */
  const rule = (left, top, across, down, label, ...at) => {
    pen.fillStyle = colour("line");
    pen.fillRect(left, top, across, down);
    pen.fillStyle = colour("dim");
    pen.fillText(label, ...at);
  };
  for (let d = -180; d <= 180; d += step)
    if (x(d) > 40 && x(d) < width) rule(x(d), 0, 1, height, `${d}°`, x(d) + 4, height - 6);
  for (let d = -90; d <= 90; d += step)
    if (y(d) > 0 && y(d) < height - 20) rule(0, y(d), width, 1, `${d}°`, 4, y(d) - 4);

  const radius = Math.max(1, Math.min(6, height / 6 / Math.sqrt(stations.length)));
  /** @type {[letter: string, colour: string, size: number][]} */
  const dots = [
    [".", "line", 1],
    ["n", "dim", 1],
    ["o", "ok", 1],
    ["w", "wait", 1],
    ["l", "late", 1.4],
    ["p", "part", 1.6],
    ["m", "miss", 1.8],
  ];
  for (const [letter, name, size] of dots) {
    pen.fillStyle = colour(name);
    for (let i = letters.indexOf(letter); i >= 0; i = letters.indexOf(letter, i + 1)) {
      pen.beginPath();
      pen.arc(x(lon[i]), y(lat[i]), radius * size, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  /** @param {MouseEvent} event */
  const nearest = ({ offsetX, offsetY }) => {
    let [best, least] = [-1, 12];
    for (let i = 0; i < stations.length; i++) {
      const distance = Math.hypot(x(lon[i]) - offsetX, y(lat[i]) - offsetY);
      if (distance < least) [best, least] = [i, distance];
    }
    return best;
  };
  canvas.onmousemove = (event) => {
    const i = nearest(event);
    canvas.title = i < 0 ? "" : `${stations[i]} ${states()[letters[i]]}`;
    canvas.style.cursor = i < 0 ? "" : "pointer";
  };
  canvas.onclick = (event) => {
    const i = nearest(event);
    if (i >= 0) location.hash = href("station", { station: stations[i] });
  };
  element.append(canvas);
}
