# One client's connection, which carries lines of text.
extends Reference

const MAX_LINE_BYTES := 1024
const NEWLINE := 10

# Empty until the player has joined.
var id := ""
var match_id := ""

var _peer: StreamPeerTCP
var _line := PoolByteArray()


func _init(peer: StreamPeerTCP) -> void:
	_peer = peer


func is_online() -> bool:
	return _peer.get_status() == StreamPeerTCP.STATUS_CONNECTED


# Returns the words of the next whole line, or none.
func read() -> PoolStringArray:
	while is_online() and _peer.get_available_bytes() > 0:
		var byte := _peer.get_u8()
		if byte == NEWLINE:
			var words := _line.get_string_from_utf8().strip_edges().split(" ", false)
			_line = PoolByteArray()
			return words
		_line.append(byte)
		if _line.size() > MAX_LINE_BYTES:
			kick()
	return PoolStringArray()


# A client that does not read is dropped, so that it cannot stall the server.
func send(line: String) -> void:
	var bytes := (line + "\n").to_utf8()
	if is_online() and _peer.put_partial_data(bytes)[1] != bytes.size():
		kick()


func kick() -> void:
	_peer.disconnect_from_host()
