"""The HTTP client that the SDKs are given. Their own spends more CPU on a request than the rest of a run does."""

import asyncio
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Servers commonly close an idle connection after five seconds, and a request sent just then is lost.
IDLE_SECONDS = 4.0
BLANKS_KEPT = 64


def http_client(base_url: str, *, streams: bool = False) -> httpx2.AsyncClient | None:
    """Returns None where the SDK's own is needed: behind a proxy, with a password in the address, or to stream."""
    address = urlsplit(base_url)
    # A proxy named in the environment cannot reach this machine's loopback.
    loopback = address.hostname in LOOPBACK
    proxies = {} if loopback else getproxies()
    if (proxies.get(address.scheme) or proxies.get("all")) and not proxy_bypass(address.netloc):
        return None
    if streams or "@" in address.netloc:
        return httpx2.AsyncClient(trust_env=False, follow_redirects=True) if loopback else None
    return DirectClient(secure=address.scheme == "https", loopback=loopback)


class DirectClient(httpx2.AsyncClient):
    """Sends through aiohttp.

    The SDKs' `DefaultAioHttpClient` does too, but reports a connection that broke after the request had gone out as
    one that was never made, so a request that may be billed would count as free.
    """

    def __init__(self, *, secure: bool, loopback: bool) -> None:
        # Given a transport, httpx2 builds no pool and loads no certificates of its own.
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._certificates = httpx2.create_ssl_context() if secure else True
        self._loopback = loopback
        self._session: aiohttp.ClientSession | None = None
        self._redirected: httpx2.AsyncClient | None = None
        self._blanks: dict[object, httpx2.Request] = {}

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        """Requests differ in little but their bodies, so the address is parsed and the headers are merged once."""
        content, headers = parts.get("content"), parts.get("headers")
        if not isinstance(content, bytes) or parts.get("params") or not isinstance(headers, list | httpx2.Headers):
            return super().build_request(method, url, **parts)
        key = (method, str(url), *(headers if isinstance(headers, list) else headers.raw))
        if (blank := self._blanks.get(key)) is None:
            if len(self._blanks) >= BLANKS_KEPT:
                self._blanks.clear()
            blank = self._blanks[key] = super().build_request(method, url, headers=headers)
        given = parts["timeout"]
        timeout = {"timeout": (given if isinstance(given, httpx2.Timeout) else httpx2.Timeout(given)).as_dict()}
        body = httpx2.ByteStream(content)
        request = httpx2.Request(method, blank.url, headers=blank.headers, stream=body, extensions=timeout)
        request.headers["Content-Length"] = str(len(content))
        return request

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._redirected:
            return await self._redirected.send(request, **options)
        try:
            response = await self._exchange(request)
        except (aiohttp.ClientError, OSError) as error:
            raise _as_httpx(error)(str(error), request=request) from error
        if not response.has_redirect_location:
            return response
        # httpx2 knows which headers may follow a redirect, and which proxy the new address needs.
        self._redirected = self._redirected or httpx2.AsyncClient(trust_env=not self._loopback, follow_redirects=True)
        return await self._redirected.send(request, **options)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
        if self._redirected:
            await self._redirected.aclose()
        await super().aclose()

    async def _exchange(self, request: httpx2.Request) -> httpx2.Response:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0, ssl=self._certificates, keepalive_timeout=IDLE_SECONDS)
            self._session = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
            )
        # Two turns of the loop let it see an idle connection that the server has closed while it was busy.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        seconds = request.extensions["timeout"]
        async with self._session.request(
            request.method,
            str(request.url),
            headers=request.headers.multi_items(),
            data=request.read() or None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds["read"], connect=seconds["connect"]),
        ) as reply:
            content = await reply.read()
        response = httpx2.Response(
            reply.status, headers=reply.raw_headers, stream=httpx2.ByteStream(content), request=request
        )
        response.read()
        return response


def _as_httpx(error: Exception) -> type[httpx2.TransportError]:
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return httpx2.ConnectTimeout
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.InvalidURL):
        return httpx2.ConnectError
    return httpx2.ReadTimeout if isinstance(error, TimeoutError) else httpx2.ReadError
