export {
  ToubaHandlerError,
  createCompensationReceipt,
  createEffectReceipt,
  createToolResult,
} from "./replies.js";
export {
  TOOL_HANDLER_PROTOCOL_VERSION,
  createToolHandler,
  handleToolRequest,
  toubaSdkMetadata,
} from "./requests.js";
export { defineTool } from "./serving.js";
