export const whole = (number) => Math.round(number).toLocaleString("en");

export function table(title, header, rows) {
  const lines = [header, header.map(() => "---"), ...rows];
  console.log(`\n## ${title}\n\n${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`);
}

export function ratio(what, value, { least = 0, most = Infinity }) {
  const target = least ? `at least ${least}` : `at most ${most}`;
  const fate = value >= least && value <= most ? "met" : "MISSED";
  if (fate !== "met") process.exitCode = 1;
  console.log(`- ${what}: ${value.toFixed(2)} (target ${target}: ${fate})`);
}

export const median = (samples) => samples.toSorted((a, b) => a - b)[samples.length >> 1];
