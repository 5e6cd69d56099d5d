"""A process that evaluates each line that a test sends it, so that the test decides what it does and when."""

# The modules behind socket and subprocess, which start in a fraction of the time.
import _socket
import _winapi
import os

line = _socket.socket()
line.connect(("127.0.0.1", int(os.environ["PUPPET_PORT"])))


def spawn(command):
    """The child's stdin is a pipe that stays empty and open."""
    stdin, own = _winapi.CreatePipe(None, 0)[0], _winapi.GetCurrentProcess()
    stdin = _winapi.DuplicateHandle(own, stdin, own, 0, True, _winapi.DUPLICATE_SAME_ACCESS)
    handles = {"hStdInput": stdin, "hStdOutput": None, "hStdError": None, "lpAttributeList": None}
    start = type("Start", (), {"dwFlags": _winapi.STARTF_USESTDHANDLES, "wShowWindow": 0, **handles})
    return _winapi.CreateProcess(None, command, None, None, True, 0, None, None, start)[2]


def say(text):
    os.write(1, f"{text}\r\n".encode())


while request := line.recv(2**16):
    line.sendall(f"{eval(request)!a}\n".encode())
