import random
import string

from rating_engine.scoring.nearest import NearestNumber, NearestText


def test_one_wrong_letter_anywhere_is_found_among_many_levels():
    draw = random.Random(0)
    levels = ["".join(draw.choices(string.ascii_letters, k=10)) for _ in range(50_000)]
    nearest = NearestText(levels)
    for level in draw.sample(levels, 300):
        at = draw.randrange(10)
        assert nearest.to(f"{level[:at]}7{level[at + 1 :]}".upper()) == level


def test_the_nearest_number_is_the_first_listed_of_the_closest():
    draw = random.Random(0)
    numbers = draw.sample(range(-500, 500, 2), 100)
    nearest = NearestNumber([*map(str, numbers), "*"])
    for number in range(-600, 600):
        assert nearest.to(str(number)) == str(min(numbers, key=lambda each: abs(each - number)))
