// Reads a list of JSON values, and prints those that do not fit the schema named by the argument.

import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import Ajv from "ajv/dist/2020.js";

const fits = new Ajv().compile(JSON.parse(readFileSync(process.argv[2], "utf8")));
console.log(JSON.stringify((await json(process.stdin)).filter((value) => !fits(value))));
