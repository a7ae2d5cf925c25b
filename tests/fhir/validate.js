// Reads one resource per line, and prints one line with the validation errors of each.
const { Fhir } = require("fhir");
const readline = require("node:readline");

const fhir = new Fhir();
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const { messages } = fhir.validate(JSON.parse(line), { errorOnUnexpected: true });
  console.log(JSON.stringify(messages.filter(({ severity }) => /error|fatal/.test(severity))));
});
