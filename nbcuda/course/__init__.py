"""Exercises that check themselves: the course's, and a lecturer's own."""

from nbcuda.course.exercise import Exercise
from nbcuda.course.exercises import EXERCISES, check
from nbcuda.course.program import ProgramExercise
from nbcuda.course.result import Result

__all__ = ["EXERCISES", "Exercise", "ProgramExercise", "Result", "check"]
