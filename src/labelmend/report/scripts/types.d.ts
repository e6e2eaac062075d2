// The data that the pages get from `report/items.py`, and the decisions that they save.
// Field names with underscores are those of the Python models.

/** Left, top, right and bottom, as fractions of the image. */
type Xyxy = [number, number, number, number];
type Point = [number, number];
type Ring = Point[];

/** What a label holds besides its box. */
interface Shape {
  outline?: Ring[];
  keypoints?: Point[];
  /** Whether it is rotated or has keypoints, so that it can only be renamed or deleted. */
  is_fixed?: boolean;
}

interface LabelledBox {
  label: string;
  xyxy: Xyxy;
  /** The polygons that the review has given it. A label that keeps its own has none here. */
  outline?: Ring[];
}

interface LabelState {
  boxes?: LabelledBox[];
  cells?: Record<string, string[]>;
  mask?: string;
}

interface Finding {
  image: string;
  kind: string;
  score?: number;
  certainty?: number;
  head?: string;
  given_label?: string;
  given_xyxy?: Xyxy;
  proposed_label?: string;
  proposed_xyxy?: Xyxy;
  proposed_outline?: Ring[];
  detail?: string;
  region?: string;
  layers?: string[];
}

interface Snapshot {
  finding: Finding;
  pixels: string;
}

interface SpotCheck {
  population: number;
  expected: number;
}

interface FixDecision extends Snapshot {
  decision: "accept" | "reject";
}

interface ImageDecision {
  decision: "fine" | "corrected" | "wrong";
  image: string;
  pixels: string;
  task: string;
  given: LabelState;
  labels?: LabelState;
  fixes?: Snapshot[];
  reviewer?: string;
  time: string;
  spot_check?: SpotCheck;
}

/** One image to review. */
interface Item {
  row: number;
  rank: number;
  image: string;
  pixels: string;
  width: number;
  height: number;
  labelled: boolean;
  given: LabelState;
  /** The shape of each given box, or none at all. */
  shapes: Shape[];
  ignored: LabelledBox[];
  mask_classes: string[];
  reason: string;
  proposals: Snapshot[];
  url: string;
  /** Sharper parts of the image, where `url` is only a thumbnail. */
  details: { xyxy: Xyxy; url: string }[];
  layers: Record<string, string>;
  spot_check?: SpotCheck;
  decisions: ImageDecision[];
  fix_decisions?: FixDecision[];
}

interface Config {
  task: "boxes" | "classes" | "masks";
  classes: string[];
  columns: { name: string; choices: string[]; several: boolean }[];
  heads: Record<string, { column: string; tag: string; nothing: string }>;
  colours: Record<string, string>;
  /** Whether a drag traces an outline, as most labels have one, and does not span a box. */
  draws_outlines: boolean;
  kind_titles: Record<string, string>;
  new_label_kinds: string[];
  format_version: number;
  dataset_digest: string;
  reviewer: string;
}

type Verdict = "open" | "accept" | "reject";

interface DraftBox extends LabelledBox {
  /** The position of the given box that it was at first, or -1 for a new one. */
  origin: number;
}

/** An image's labels while they are being edited. */
interface Draft {
  boxes: DraftBox[];
  cells: Record<string, string[]>;
  verdicts: Verdict[];
  /** The class that each proposal gives, which the reviewer may have changed. */
  proposedLabels: string[];
  /** Whether the reviewer has done more than accept and reject. */
  edited: boolean;
}

interface Wish {
  holding: number[];
  skipped: number[];
}

/** Where images come from and decisions go: the server, or the report and its browser. */
interface Source {
  next(wish: Wish): Promise<Item | null>;
  save(decision: ImageDecision): Promise<void>;
  withdraw(decision: ImageDecision): Promise<void>;
  /** Return the progress in sentences, of which the first is the shortest summary. */
  progress(): Promise<string[]>;
}
