// Chainlit sets these two in inline scripts, which the content policy forbids.
window.global = window;
window.transports = ["websocket"];

// A socket that is refused because the session has ended looks to Chainlit like a server that is down.
setInterval(async () => {
  if (!document.getElementById("session-error")) return;
  const response = await fetch("/user").catch(() => null);
  if (response?.status === 401) location.assign("/login");
}, 2000);
