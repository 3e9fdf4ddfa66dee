// A client made from proto/ alone: node quote.js PROTO_FOLDER HOST:PORT PLAN POLICY_JSON
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [proto, target, plan, policy] = process.argv.slice(2);
const definition = loader.loadSync("rating/v1/service.proto", { includeDirs: [proto] });
const { RatingService } = grpc.loadPackageDefinition(definition).rating.v1;

function toValue(value) {
  if (value === null) return { nullValue: 0 };
  if (Array.isArray(value)) return { listValue: { values: value.map(toValue) } };
  return typeof value === "object" ? { structValue: toStruct(value) } : {
    [{ number: "numberValue", string: "stringValue", boolean: "boolValue" }[typeof value]]: value,
  };
}

function toStruct(record) {
  return { fields: Object.fromEntries(Object.entries(record).map(([name, value]) => [name, toValue(value)])) };
}

const client = new RatingService(target, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
client.quote({ plan, policy: toStruct(JSON.parse(policy)) }, (error, reply) => {
  console.log(JSON.stringify(error ? { code: grpc.status[error.code], details: error.details } : reply));
  client.close();
});
