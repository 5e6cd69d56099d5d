"""The whole of a stand-in program's own process. main.py does its work, in a fork that has everything loaded."""

# Only modules that cost nothing to import.
import _socket
import marshal
import posix
import sys

ADDRESS = "/tmp/programs"


def run(name, facts):
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    line.connect(ADDRESS)
    request = marshal.dumps((name, facts, sys.argv, posix.environ, posix.getcwd(), posix.getppid()))
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    line.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    posix._exit(line.recv(1)[0])
