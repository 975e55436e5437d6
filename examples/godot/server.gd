# What every game server needs: it lets players in, keeps the agent's roster right, and carries out teleport
# orders. Its jobs run one at a time, so the agent hears of things in the order they happened.
extends Node

const Muster := preload("res://muster.gd")
const Player := preload("res://player.gd")

# Past these, new connections and clients' lines wait.
const MAX_CONNECTIONS := 1000
const MAX_JOBS := 4096

var muster: Muster
# By id.
var players := {}
# Whether players may join without an access code.
var public := false

var _server_id := ""
var _listener := TCP_Server.new()
var _connections := []
var _jobs := []


# GAME_ADDRESS is where clients connect, as IP:PORT. SIDECAR is the agent's HOST:PORT.
func open(service: String) -> void:
	var address := OS.get_environment("GAME_ADDRESS")
	var parts := address.rsplit(":", true, 1)
	var sidecar := OS.get_environment("SIDECAR")
	if sidecar == "" or parts.size() != 2 or _listener.listen(int(parts[1]), parts[0]) != OK:
		printerr("set SIDECAR to the agent's HOST:PORT, and GAME_ADDRESS to a free IP:PORT")
		get_tree().quit(1)
		return
	Engine.target_fps = 120
	muster = Muster.new("http://%s/muster.v1.%s" % [sidecar, service])
	muster.connect("resumed", self, "later", ["_introduce", [address]])
	muster.connect("event", self, "_on_event")
	add_child(muster)
	later("_introduce", [address])
	_work()


# Queues a call of one of this node's methods. If it yields, the next job waits for it.
func later(method: String, arguments: Array) -> void:
	_jobs.append([method, arguments])


func _work() -> void:
	while true:
		if _jobs.empty():
			yield(get_tree(), "idle_frame")
			continue
		var job: Array = _jobs.pop_front()
		var state = callv(job[0], job[1])
		if state is GDScriptFunctionState:
			yield(state, "completed")


func _process(_delta: float) -> void:
	while _listener.is_connection_available() and _connections.size() < MAX_CONNECTIONS:
		_connections.append(Player.new(_listener.take_connection()))
	for player in _connections.duplicate():
		if not player.is_online():
			_connections.erase(player)
			later("_leave", [player])
		elif _jobs.size() < MAX_JOBS:
			var words: PoolStringArray = player.read()
			if words.size() > 0:
				later("_hear", [player, words])


# An event goes to the method on_KIND. One that has no method is ignored.
func _on_event(kind: String, body: Dictionary) -> void:
	if has_method("on_" + kind):
		later("on_" + kind, [body])


# Nobody is sent here until the agent has the address. A restarted sidecar needs it again.
func _introduce(address: String) -> void:
	var reply: Dictionary = yield(muster.request("Register", {"address": address}), "completed")
	_server_id = reply.get("serverId", "")
	yield(muster.request("ReportPresence", {"joined": players.keys(), "complete": true}), "completed")


func _hear(player: Player, words: PoolStringArray) -> void:
	var joining := player.id == "" and words[0] == "join"
	if joining and words.size() == 3:
		var seat: Dictionary = yield(muster.request("Admit", {"playerId": words[1], "accessCode": words[2]}), "completed")
		if seat.has("code"):
			player.send("refused " + seat.code)
			player.kick()
			return
		player.match_id = seat.matchId
		yield(_join(player, words[1]), "completed")
	elif joining and words.size() == 2 and public:
		# A real lobby takes the id from its login service, never from the client.
		yield(_join(player, words[1]), "completed")
	elif player.id != "" and has_method("command_" + words[0]):
		yield(call("command_" + words[0], player), "completed")
	else:
		player.send("refused unknown_command")


func _join(player: Player, id: String) -> void:
	if players.has(id):
		players[id].kick()
	player.id = id
	players[id] = player
	yield(muster.request("ReportPresence", {"joined": [id]}), "completed")
	player.send("welcome " + _server_id)


func _leave(player: Player) -> void:
	if players.get(player.id) == player:
		players.erase(player.id)
		yield(muster.request("ReportPresence", {"left": [player.id]}), "completed")


# Each client gets only its own code. Success needs no report, since the leave says it.
func on_teleport(order: Dictionary) -> void:
	var absent := []
	for traveller in order.players:
		if players.has(traveller.id):
			players[traveller.id].send("goto %s %s" % [order.address, traveller.accessCode])
		else:
			absent.append(traveller.id)
	if not absent.empty():
		var report := {"orderId": order.orderId, "playerIds": absent, "result": "TELEPORT_RESULT_FAILED"}
		yield(muster.request("ReportTeleport", report), "completed")


func on_closing(_closing: Dictionary) -> void:
	for player in players.values():
		player.send("closing")


func on_closed(closed: Dictionary) -> void:
	print("%s has closed: %d moved, %d dropped" % [_server_id, closed.migrated, closed.dropped])
	get_tree().quit()
