// Runs the body of an async function, from standard input, and prints its result as JSON.
import { readFileSync } from "node:fs";
import * as lib from "@huggingface/transformers";
import { getCacheNames } from "./node_modules/@huggingface/transformers/src/configs.js";

lib.env.allowRemoteModels = false;
lib.env.useFSCache = false;
const { body, given } = JSON.parse(readFileSync(0, "utf8"));
const ids = (rows) => new lib.Tensor("int64", rows.flat().map(BigInt), [rows.length, rows[0].length]);
const AsyncFunction = (async () => {}).constructor;
const run = new AsyncFunction("lib", "given", "ids", "getCacheNames", body);
const result = await run(lib, given, ids, getCacheNames);
console.log(JSON.stringify(result, (_, value) => (typeof value === "bigint" ? Number(value) : value)));
