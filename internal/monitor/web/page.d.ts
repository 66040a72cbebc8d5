// The types that the page's scripts share. They are kept out of page/, as all that is there is served.

/** Content is what an element can hold. Lists are flattened, and false, null and undefined are left out. */
type Content = Node | string | number | false | null | undefined | Content[];

type Attributes = Record<
  string,
  string | number | false | null | undefined | ((event: Event) => void) | Partial<CSSStyleDeclaration>
>;

/** A Query is the parameters in the page's address. */
type Query = Record<string, string | undefined>;

/** Params go into an address, except those that are null, undefined or empty. */
type Params = Record<string, string | number | null | undefined>;

type Tone = "" | "good" | "warn" | "bad";

type Column<Row> = [heading: string, cell: (row: Row) => Content, className?: string];

/** A Choice is an option of a select. */
type Choice = [value: string | number, text: string];

/** A Setting is one of the viewer's choices. */
type Setting = "language" | "zone" | "theme" | "topic";

/** A Page is a module in page/pages. */
interface Page {
  render(query: Query): Promise<Content>;
  controls?(query: Query): HTMLElement | Promise<HTMLElement>;
  /** opened is called once the first content stands. */
  opened?(main: HTMLElement): void;
  still?: boolean;
}
