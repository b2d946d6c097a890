// The framework listens on every interface, and these functions check no credentials.
const { Server } = require("node:net");

const listen = Reflect.get(Server.prototype, "listen");
Server.prototype.listen = function (port, ready) {
  return listen.call(this, port, "127.0.0.1", ready);
};
