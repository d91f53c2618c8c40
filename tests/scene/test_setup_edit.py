"""Whatever two setups are, the edit between them is a map that fits them."""

from hypothesis import given
from hypothesis import strategies as st

from mlagents_transfer.scene import setup
from mlagents_transfer.scene.guesses import Clues, guess_mappings
from mlagents_transfer.scene.leftovers import Maps
from mlagents_transfer.scene.mapping import SceneMapping
from mlagents_transfer.scene.project_maps import joined
from mlagents_transfer.scene.setup import AgentSetup, SensorSetup
from mlagents_transfer.scene.setup_edit import readings
from mlagents_transfer.scene.spec import Actions

ACTIONS = Actions(1, ())


@st.composite
def sensors(draw, component):
    name, stacks = draw(st.sampled_from(["Eyes", "Ears"])), draw(st.integers(1, 2))
    tags = tuple(draw(st.lists(st.sampled_from(["Wall", "wall", "Food", "Gold", "", "No"]), max_size=4)))
    if tags and draw(st.booleans()):
        return SensorSetup(
            setup.GRID, f"{name}-OneHot", (len(tags), 20, 20), stacks, tags=tags, component=component
        )
    rays = draw(st.integers(0, 3))
    settings = {
        setup.PER_DIRECTION: rays,
        setup.DEGREES: draw(st.sampled_from([0, 70, 180])),
        setup.LENGTH: draw(st.sampled_from([5, 20])),
        setup.ALTERNATING: draw(st.integers(0, 1)),
        setup.START_OFFSET: 0,
        setup.END_OFFSET: 0,
    }
    frame = ((len(tags) + 2) * (2 * rays + 1),)
    return SensorSetup(setup.RAYS, name, frame, stacks, False, tags, settings, component)


AGENTS = st.tuples(sensors(1), sensors(2)).map(lambda pair: AgentSetup("Agent", 0, pair, ACTIONS))


@given(AGENTS, AGENTS)
def test_each_tag_that_stays_is_read_where_it_is_now(before, now):
    edit, source, scene = readings(before, now)[0], before.specs(), now.specs()
    clues = Clues(source, scene, ACTIONS, ACTIONS, *joined(edit, Maps({}, {}), source, scene))
    mapping = SceneMapping.read(guess_mappings(clues, 1)[0], clues)
    for old, (was, sensor) in enumerate(zip(before.sensors, now.sensors, strict=True)):
        if was.kind == sensor.kind:
            link, block = mapping.links[old], len(sensor.tags) + 2 * (sensor.kind == setup.RAYS)
            assert link.sensor == old
            for tag in set(was.tags) & set(sensor.tags):
                assert link.columns[was.tags.index(tag)] % block == sensor.tags.index(tag)
    assert mapping.table([]) and (bool(edit.lines or edit.unknown) or mapping.keeps_inputs)
