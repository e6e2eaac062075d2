// The part of the image that the stage shows. The picture is resized, so lines keep their width.
import { byId } from "./dom.js";
import { WHOLE_IMAGE, clamp } from "./geometry.js";

const MAX_SCREEN_PIXELS_PER_PIXEL = 32;
const MARGIN_PIXELS = 8;
const SHARE_OF_STAGE = 0.6;

export class Viewport {
  stage = byId("stage");
  picture = byId("picture");
  /** @type {Point} The image's width and height in pixels. */
  size = [1, 1];
  /** @type {Point} The point of the image that lies in the middle of the stage. */
  centre = [0.5, 0.5];
  /** At 1, the whole image fits the stage. */
  zoom = 1;

  constructor() {
    new ResizeObserver(() => this.#layOut()).observe(this.stage);
  }

  /** @param {Item} item */
  reset(item) {
    this.size = [item.width, item.height];
    this.show(WHOLE_IMAGE);
  }

  /** @param {Xyxy} xyxy The part of the image to zoom to. */
  show([x1, y1, x2, y2]) {
    const [width, height] = this.#fitted();
    const { clientWidth, clientHeight } = this.stage;
    const room = Math.min(clientWidth / width / (x2 - x1), clientHeight / height / (y2 - y1));
    const isWhole = x2 - x1 === 1 && y2 - y1 === 1;
    this.zoom = isWhole ? 1 : this.#allowed(Math.max(1.5, SHARE_OF_STAGE * room));
    this.centre = [(x1 + x2) / 2, (y1 + y2) / 2];
    this.#layOut();
  }

  /**
   * @param {number} factor
   * @param {Point} [about] The point of the image that stays where it is.
   */
  zoomBy(factor, [x, y] = this.centre) {
    const zoom = this.#allowed(this.zoom * factor);
    const shrink = this.zoom / zoom;
    this.centre = [x + (this.centre[0] - x) * shrink, y + (this.centre[1] - y) * shrink];
    this.zoom = zoom;
    this.#layOut();
  }

  /** @param {Point} offset How far the image moves, in pixels of the screen. */
  pan(offset) {
    const [right, down] = this.toFractions(offset);
    this.centre = [this.centre[0] - right, this.centre[1] - down];
    this.#layOut();
  }

  /** @type {(offset: Point) => Point} */
  toFractions([right, down]) {
    const [width, height] = this.#fitted();
    return [right / width / this.zoom, down / height / this.zoom];
  }

  /** @type {(event: MouseEvent) => Point} */
  pointOf(event) {
    const { left, top } = this.picture.getBoundingClientRect();
    return this.toFractions([event.clientX - left, event.clientY - top]);
  }

  /** @type {() => Point} */
  #fitted() {
    const [width, height] = this.size;
    const room = [this.stage.clientWidth, this.stage.clientHeight].map((side) =>
      Math.max(1, side - 2 * MARGIN_PIXELS),
    );
    const scale = Math.min(room[0] / width, room[1] / height);
    return [width * scale, height * scale];
  }

  /** @param {number} zoom */
  #allowed(zoom) {
    const most = (MAX_SCREEN_PIXELS_PER_PIXEL * this.size[0]) / this.#fitted()[0];
    return clamp(zoom, 1, Math.max(4, most));
  }

  #layOut() {
    const sides = this.#fitted().map((side) => side * this.zoom);
    const [left, top] = [this.stage.clientWidth, this.stage.clientHeight].map((room, axis) => {
      const half = Math.min(0.5, (room / 2 - MARGIN_PIXELS) / sides[axis]);
      this.centre[axis] = clamp(this.centre[axis], half, 1 - half);
      return room / 2 - this.centre[axis] * sides[axis];
    });
    this.picture.style.cssText = `left:${left}px;top:${top}px;width:${sides[0]}px;height:${sides[1]}px`;
  }
}
