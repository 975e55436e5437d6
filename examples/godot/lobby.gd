# A public server, where a player says "queue" to get a duel.
extends "res://server.gd"


func _ready() -> void:
	public = true
	open("LobbyService")


func command_queue(player: Player) -> void:
	var ticket := {
		"ticketId": Crypto.new().generate_random_bytes(16).hex_encode(),
		"mode": "duel",
		"players": [{"id": player.id, "rating": 1500}],
	}
	var reply: Dictionary = yield(muster.request("Enqueue", ticket), "completed")
	player.send("refused " + reply.code if reply.has("code") else "queued")


func on_ticket(ticket: Dictionary) -> void:
	for id in ticket.playerIds:
		if players.has(id) and ticket.state != "TICKET_STATE_ARRIVED":
			players[id].send("ticket %s %s" % [ticket.state, ticket.reason])
