// One contestant's process: it runs what it is told to, and reports the measurement.
const loading = import(`./contestants/${process.argv[2]}.mjs`);

process.on("message", async ({ event, steps }) => {
  const contestant = await loading;
  const measurement = await (contestant.default ?? contestant)[event]?.(steps);
  if (event === "close") process.exit(0);
  process.send(measurement);
});
