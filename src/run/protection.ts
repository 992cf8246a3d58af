import { hash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import picomatch from "picomatch";
import { isInside, pathWithin, walk, whereItLeads } from "../base/paths.js";

export interface Protection {
  readonly pattern: string;
  /** Takes an absolute path. */
  covers(path: string): boolean;
  /** Of the files that it covers now, by their paths. */
  hashes(): Record<string, string>;
}

/** The files that match `pattern`, which is a glob, a file or a folder, from the folder `from`. */
export function protection(pattern: string, from: string): Protection {
  const { base, glob } = picomatch.scan(pattern, { unescape: true });
  const root = resolve(from, base);
  const matches = glob ? picomatch(glob, { dot: true }) : () => true;
  // Settled now, so that swapping the folder for a link does not move the protection.
  const roots = [root, whereItLeads(root)];
  const covers = (path: string): boolean =>
    roots.some((folder) => isInside(folder, path) && matches(pathWithin(folder, path)));
  return {
    pattern,
    covers,
    hashes() {
      const isFolder = statSync(root, { throwIfNoEntry: false })?.isDirectory();
      const paths = isFolder ? [...walk(root)].map(({ path }) => path).filter(covers) : [root];
      const files = paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
      return Object.fromEntries(
        files.map((path) => [pathWithin(from, path), hash("sha256", readFileSync(path))]),
      );
    },
  };
}
