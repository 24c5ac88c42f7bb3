"""A small synthetic universe, in the form of EVE's static data export."""

import json

TRITANIUM, FRIGATE, CONTAINER, BLUEPRINT = 34, 587, 3467, 691
FORGE, DOMAIN, JITA, AMARR, HUB, PALACE = 10000002, 10000043, 30000142, 30002187, 60003760, 60008494


def _named(key, name, **more):
    return {"_key": key, "name": {"de": f"{name} (de)", "en": name}, **more}


FILES = {
    "_sde": [{"_key": "sde", "buildNumber": 3000001}],
    "categories": [
        _named(2, "Celestial"),
        _named(4, "Material"),
        _named(6, "Ship"),
        _named(9, "Blueprint"),
    ],
    "groups": [
        _named(18, "Mineral", categoryID=4),
        _named(25, "Frigate", categoryID=6),
        _named(340, "Secure Cargo Container", categoryID=2),
        _named(105, "Frigate Blueprint", categoryID=9),
    ],
    "types": [
        _named(0, "#System", groupID=0),
        _named(TRITANIUM, "Tritanium", groupID=18),
        _named(35, "tritanium", groupID=18),
        _named(36, "100% Éclat_", groupID=18),
        _named(FRIGATE, "Rifter", groupID=25),
        _named(CONTAINER, "Small Container", groupID=340),
        _named(BLUEPRINT, "Rifter Blueprint", groupID=105),
    ],
    "mapRegions": [_named(FORGE, "The Forge"), _named(DOMAIN, "Domain")],
    "mapConstellations": [
        _named(20000020, "Kimotoro", regionID=FORGE),
        _named(20000322, "Throne Worlds", regionID=DOMAIN),
    ],
    "mapSolarSystems": [
        _named(JITA, "Jita", constellationID=20000020, regionID=FORGE),
        _named(AMARR, "Amarr", constellationID=20000322, regionID=DOMAIN),
    ],
    "mapPlanets": [
        {"_key": 41, "orbitID": 40, "celestialIndex": 4},
        {"_key": 51, "orbitID": 50, "celestialIndex": 8, "uniqueName": {"en": "Amarr VIII (Oris)"}},
    ],
    "mapMoons": [{"_key": 42, "orbitID": 41, "celestialIndex": 4, "orbitIndex": 4}],
    "npcCorporations": [_named(1, "Example Navy")],
    "stationOperations": [{"_key": 7, "operationName": {"en": "Assembly Plant"}}],
    "npcStations": [
        {
            "_key": key,
            "solarSystemID": system,
            "ownerID": 1,
            "operationID": 7,
            "orbitID": orbit,
            "useOperationName": uses,
        }
        for key, system, orbit, uses in [
            (HUB, JITA, 42, True),
            (PALACE, AMARR, 51, False),
            (60000001, JITA, 40, False),
        ]
    ],
}


def write_static_data(folder, **changed):
    folder.mkdir(exist_ok=True)
    for name, records in (FILES | changed).items():
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    return folder


def asset(item_id, type_id=TRITANIUM, quantity=1, location_id=HUB, **more):
    kind = {3: "solar_system", 6: "station"}.get(location_id // 10**7, "item")
    place = {"location_id": location_id, "location_type": kind, "location_flag": "Hangar"}
    return (
        {"item_id": item_id, "type_id": type_id, "quantity": quantity, "is_singleton": False}
        | place
        | more
    )
