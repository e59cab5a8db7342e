// Runs a script through a client that `npm run generate` made from the proto.
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { RunState, SandgateService } from "./generated/sandgate/v1/sandgate_pb.js";

const { SANDGATE_SERVER = "127.0.0.1:7420", SANDGATE_TOKEN } = process.env;
const transport = createGrpcTransport({ baseUrl: `http://${SANDGATE_SERVER}` });
const sandgate = createClient(SandgateService, transport);
const headers = { authorization: `Bearer ${SANDGATE_TOKEN}` };
const code = 'print(len((await list_tasks(aisle="A12", overdue=True)).data), "overdue")';
const { run } = await sandgate.execute({ code }, { headers });
console.log(RunState[run.state], run.text.trim());
