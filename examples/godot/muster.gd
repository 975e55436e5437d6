# A client of either sidecar. It knows nothing of this game, so it can be copied into yours.
extends Node

# The agent has lost track of what the game knows. Send it the whole roster.
signal resumed
# kind is the event's one field, such as "teleport".
signal event(kind, body)

const TIMEOUT_SECONDS := 30
const RETRY_SECONDS := 0.5
const MAX_TRIES := 10

var _url: String


# url ends with the service, as in http://127.0.0.1:7451/muster.v1.LobbyService.
func _init(url: String) -> void:
	_url = url


# Polling is also the game's heartbeat, so it goes on until the server has closed.
func _ready() -> void:
	var cursor := ""
	while true:
		var reply: Dictionary = yield(request("Poll", {"cursor": cursor}), "completed")
		if reply.has("code"):
			yield(get_tree().create_timer(RETRY_SECONDS), "timeout")
			continue
		cursor = reply.cursor
		if reply.resumed:
			emit_signal("resumed")
		for item in reply.events:
			var kind: String = item.keys()[0]
			emit_signal("event", kind, item[kind])
			if kind == "closed":
				return


# Use as: yield(request(...), "completed"). A reply that has "code" is an error.
# Any call is safe to repeat while the sidecar or Muster is unavailable.
func request(method: String, body: Dictionary) -> Dictionary:
	var reply: Dictionary
	for _try in MAX_TRIES:
		reply = yield(_post(method, body), "completed")
		if reply.get("code") != "unavailable":
			break
		yield(get_tree().create_timer(RETRY_SECONDS), "timeout")
	if reply.has("code"):
		printerr("%s: %s: %s" % [method, reply.code, reply.message])
	return reply


func _post(method: String, body: Dictionary) -> Dictionary:
	var http := HTTPRequest.new()
	http.timeout = TIMEOUT_SECONDS
	add_child(http)
	var answer := [HTTPRequest.RESULT_CANT_CONNECT]
	if http.request(_url + "/" + method, [], true, HTTPClient.METHOD_POST, to_json(body)) == OK:
		answer = yield(http, "request_completed")
	else:
		yield(get_tree(), "idle_frame")
	http.queue_free()
	if answer[0] != HTTPRequest.RESULT_SUCCESS:
		return {"code": "unavailable", "message": "the sidecar did not answer"}
	return parse_json(answer[3].get_string_from_utf8())
