// Writes zod.jsonl: `node make_zod.mjs > zod.jsonl`, after `npm install zod`.
// Each line has a type's schema, and texts that zod itself accepts and refuses.

import assert from "node:assert";
import { z } from "zod";

const id = "123e4567-e89b-42d3-a456-426614174000";
const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree).max(2);
  },
});
const shape = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("circle"), radius: z.number().positive() }),
  z.object({ kind: z.literal("square"), side: z.int() }),
]);
const both = z.intersection(z.looseObject({ a: z.int() }), z.looseObject({ b: z.string() }));

// A type, values that fit it, and values that do not.
const cases = {
  email: [z.email(), ["a@example.com"], ["a"]],
  uuid: [z.uuid(), [id], ["x"]],
  url: [z.url(), ["https://example.com"], ["no url"]],
  datetime: [z.iso.datetime(), ["2020-01-02T03:04:05Z"], ["2021-02-29T03:04:05Z"]],
  date: [z.iso.date(), ["2020-02-29"], ["2021-02-29"]],
  time: [z.iso.time(), ["03:04:05"], ["25:00:00"]],
  duration: [z.iso.duration(), ["P1D"], ["soon"]],
  hostname: [z.hostname(), ["a.example"], ["-"]],
  ipv6: [z.ipv6(), ["::1"], ["::g"]],
  cidr: [z.cidrv4(), ["10.0.0.0/8"], ["10.0.0.0/33"]],
  base64: [z.base64(), ["YQ=="], ["YQ="]],
  emoji: [z.emoji(), ["😀"], [1]],
  ulid: [z.ulid(), ["01ARZ3NDEKTSV4RRFFQ69G5FAV"], ["01"]],
  affixes: [z.string().startsWith("a").endsWith("z").includes("m"), ["amz"], ["az", "mz"]],
  lookahead: [z.string().regex(/^(?!x).+$/).max(3), ["abc"], ["abcd"]],
  int: [z.int(), [-9007199254740991], [1e17, 0.5]],
  float64: [z.float64(), [-2.5], ["x"]],
  float32: [z.float32(), [2.5], ["x"]],
  cents: [z.number().multipleOf(0.01).nonnegative(), [1.25], [1.255, -1]],
  record: [z.record(z.string(), z.int()), [{ a: 1 }], [{ a: "x" }]],
  "enum record": [z.record(z.enum(["a", "b"]), z.int()), [{ a: 1, b: 2 }], [{ a: 1 }]],
  "partial record": [z.partialRecord(z.enum(["a", "b"]), z.int()), [{ b: 2 }], [{ c: 1 }]],
  "pattern record": [z.record(z.string().regex(/^k/), z.int()), [{ k: 1 }], [{ a: 1 }]],
  catchall: [z.object({ a: z.string() }).catchall(z.int()), [{ a: "x", b: 1 }], [{ a: "x", b: "y" }]],
  tuple: [z.tuple([z.int()], z.string()), [[1, "a", "b"]], [[1, 2]]],
  never: [z.object({ a: z.never().optional() }), [{}], [{ a: 1 }]],
  nullable: [z.enum(["a"]).nullable().default(null), ["a", null], ["b"]],
  template: [z.templateLiteral(["v", z.int()]), ["v12"], ["v"]],
  tagged: [shape, [{ kind: "square", side: 2 }], [{ kind: "circle", radius: 0 }]],
  exclusive: [z.xor([z.string().min(2), z.string().max(3)]), ["a"], [1]],
  intersection: [both, [{ a: 1, b: "x" }], [{ a: 1 }]],
  recursive: [tree, [{ name: "a", children: [{ name: "b", children: [] }] }], [{ name: "a" }]],
  json: [z.json(), [{ a: [null, 1] }], []],
};

for (const [name, [type, good, bad]] of Object.entries(cases)) {
  assert(good.every((value) => type.safeParse(value).success), name);
  assert(!bad.some((value) => type.safeParse(value).success), name);
  const [inside, outside] = [good, bad].map((side) => side.map((value) => JSON.stringify(value)));
  console.log(JSON.stringify({ name, schema: z.toJSONSchema(type), inside, outside }));
}
